"""Render a report's findings as one HTML page, with its styles and script included."""

import base64
import hashlib
import json
import math
import os
import re
from importlib import resources

import jinja2
from markupsafe import Markup

from neardex import Info, __version__
from neardex.report.collect import ReportSearch
from neardex.report.findings import Findings
from neardex.report.table import PairRow

# These are shown as U+FFFD, because UTF-8 cannot encode lone surrogates, and browsers drop or
# hide control characters.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0e-\x1f\ud800-\udfff]")


def render_page(
    info: Info,
    index_path: str | None,
    search: ReportSearch,
    findings: Findings,
    rows: list[PairRow],
) -> str:
    """Fill in the page's template, and return the HTML."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number="{:,}".format, counted=_format_count, percent=_format_percent)
    script = _read_asset("report.js")
    html = environment.from_string(_read_asset("report.html.jinja")).render(
        # Reports are shared with other people, so the page names no folder and no server.
        name=os.path.basename(index_path or ""),
        info=info,
        search=search,
        where=search.where and json.dumps(dict(search.where), ensure_ascii=False, default=str),
        findings=findings,
        rows=rows,
        version=__version__,
        style=Markup(_read_asset("report.css")),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return _UNPRINTABLE.sub("\ufffd", html)


def _read_asset(name: str) -> str:
    return (resources.files("neardex.report") / "assets" / name).read_text("utf-8")


def _format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Format a count with its noun, such as "1 pair" or "2,000 pairs"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _format_percent(share: float) -> str:
    """Format a share as a percentage, rounded down so that only a full share shows as 100%."""
    return f"{math.floor(round(share * 1000, 6)) / 10:g}%"
