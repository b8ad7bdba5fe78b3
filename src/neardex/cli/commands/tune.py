"""The `tune` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import neardex
from neardex.cli.banding import chance_curve, describe_banding, render_chance_curve
from neardex.cli.formatting import format_size
from neardex.cli.options.common import FormatOption, option
from neardex.cli.options.settings import BandsOption, NumHashesOption, RowsOption, validate_settings
from neardex.cli.output import key_value_table, print_record, print_rows, resolve_format

if TYPE_CHECKING:
    from rich.console import RenderableType

    from neardex import Settings

_MAX_SQLITE_PAGE_BYTES = 65_536


def tune(
    *,
    threshold: Annotated[
        float | None, option("X", "The threshold to try, from 0 to 1. Default: 0.7.")
    ] = None,
    num_hashes: NumHashesOption = None,
    bands: BandsOption = None,
    rows: RowsOption = None,
    format: FormatOption = None,
) -> None:
    """Help choose a threshold and other settings.

    This shows how likely an index would be to find pairs of each similarity, and how much disk
    space it would take. Give a threshold to see the bands that would be chosen for it, or give
    --bands and --rows to see which thresholds they suit. No index is needed.

    Examples:
        neardex tune --threshold 0.8
        neardex tune --bands 20 --rows 5
    """
    options = {"threshold": threshold, "num_hashes": num_hashes, "bands": bands, "rows": rows}
    settings = neardex.Settings.from_options(validate_settings(options))
    document_bytes = _estimate_document_bytes(settings)
    record = {name: getattr(settings, name) for name in options}
    record["bytes_per_document"] = document_bytes
    if resolve_format(format) == "csv":
        points = [point | record for point in chance_curve(settings)]
        print_rows(format, list(points[0]), points)
        return

    def render() -> Iterator["RenderableType"]:
        disk = (
            f"about {document_bytes:,} bytes per document, or {format_size(document_bytes * 10**6)}"
            " per million, plus metadata and stored texts"
        )
        yield key_value_table(describe_banding(settings) | {"disk": disk})
        yield from render_chance_curve(settings)

    print_record(format, record | {"chances": chance_curve(settings)}, render)


def _estimate_document_bytes(settings: "Settings") -> int:
    """Estimate the disk space that one document takes.

    The constants were fitted to SQLite indexes of documents with short ids and no metadata.
    """
    # Only a few very long signatures fit in the largest page, and the rest of the page is wasted.
    signatures_per_page = (_MAX_SQLITE_PAGE_BYTES - 1) // (4 * settings.num_hashes)
    signature_bytes = max(4.25 * settings.num_hashes, _MAX_SQLITE_PAGE_BYTES / signatures_per_page)
    return int(round(signature_bytes + 8.5 * settings.bands + 75, -1))
