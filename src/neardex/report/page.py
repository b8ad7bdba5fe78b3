"""Findings as HTML."""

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
from neardex.report.evidence import Row
from neardex.report.findings import Findings
from neardex.report.gathering import Search

# UTF-8 has no lone surrogates, and browsers drop or hide control characters.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b\x0e-\x1f\ud800-\udfff]")


def render(
    info: Info, index_path: str | None, search: Search, findings: Findings, rows: list[Row]
) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number="{:,}".format, counted=_counted, percent=_percent)
    script = _asset("report.js")
    html = environment.from_string(_asset("report.html.jinja")).render(
        # A report gets passed around, so it names no folder and no server.
        name=os.path.basename(index_path or ""),
        info=info,
        search=search,
        where=search.where and json.dumps(dict(search.where), ensure_ascii=False, default=str),
        findings=findings,
        rows=rows,
        version=__version__,
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return _UNSHOWABLE.sub("\ufffd", html)


def _asset(name: str) -> str:
    return (resources.files("neardex.report") / "assets" / name).read_text("utf-8")


def _counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(round(share * 1000, 6)) / 10:g}%"
