"""Render a report's findings as one HTML page, with its styles and script included."""

import base64
import functools
import hashlib
import json
import math
import os
from importlib import resources

import jinja2
from markupsafe import Markup

from neardex import Info, __version__
from neardex.plurals import format_count
from neardex.report.checking import ReportSearch
from neardex.report.contents import PageContents, printable
from neardex.report.findings import Findings, Status
from neardex.report.table import DocumentRow, PairRow

# These are joined into one script, in this order.
_SCRIPTS = ["elements", "search", "csv", "lists", "table", "evidence", "page"]


def render_page(
    info: Info,
    index_path: str | None,
    search: ReportSearch,
    findings: Findings,
    contents: PageContents,
    documents: list[DocumentRow],
    pairs: list[PairRow],
) -> str:
    """Fill in the page's template, and return the HTML."""
    script = "\n".join(['"use strict";', *(_read_asset(f"{name}.js") for name in _SCRIPTS)])
    status_names = _name_statuses(search)
    data = {
        "passages": search.passages,
        "stores_texts": info.settings.store_text,
        "status_names": {status: status_names[status] for status in findings.statuses},
        "labels": contents.labels,
        "texts": list(contents.texts),
        "documents": documents,
        "pairs": pairs,
    }
    html = _template().render(
        # Reports are shared with other people, so the page names no folder and no server.
        name=os.path.basename(index_path or ""),
        info=info,
        search=search,
        where=search.where and json.dumps(dict(search.where), ensure_ascii=False, default=str),
        findings=findings,
        status_names=status_names,
        data=data,
        version=__version__,
        style=Markup(_read_asset("report.css")),
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(html)


@functools.cache
def _template() -> jinja2.Template:
    """Load and compile the template of the page."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number="{:,}".format, counted=format_count, percent=_format_percent)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment.from_string(_read_asset("report.html.jinja"))


def _name_statuses(search: ReportSearch) -> dict[Status, str]:
    # A search by similarity misses a copied paragraph, so it cannot call a document clean.
    return {
        Status.MATCHED: "Shares text" if search.passages else "Near-duplicate",
        Status.PARTLY_CHECKED: "Partly checked",
        Status.NOT_CHECKED: "Not checked",
        Status.CLEAN: "Clean" if search.passages else "No near-duplicate",
    }


def _read_asset(name: str) -> str:
    return (resources.files("neardex.report") / "assets" / name).read_text("utf-8")


def _format_percent(share: float) -> str:
    """Format a share as a percentage, rounded down so that only a full share shows as 100%."""
    return f"{math.floor(round(share * 1000, 6)) / 10:g}%"
