"""`tune`, and the curve that `info` shares with it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import neardex
from neardex.cli.options import Format
from neardex.cli.results import chosen, labelled, write_record, write_rows
from neardex.cli.settings import Bands, Hashes, Rows, StoredThreshold, checked_settings
from neardex.cli.terminal import counted, size

if TYPE_CHECKING:
    from rich.console import RenderableType

    from neardex import Settings

_BAR_CELLS = 40
_LARGEST_PAGE = 65_536


def tune(
    *,
    threshold: StoredThreshold = None,
    num_hashes: Hashes = None,
    bands: Bands = None,
    rows: Rows = None,
    format: Format = None,
) -> None:
    """Show what some bands would find, and what they would cost.

    No index is needed. Give a threshold to see the bands chosen for it, or bands and rows to see
    the threshold that they cover.

    Examples:
        neardex tune --threshold 0.8
        neardex tune --bands 20 --rows 5
    """
    given = {"threshold": threshold, "num_hashes": num_hashes, "bands": bands, "rows": rows}
    settings = neardex.Settings.of(checked_settings(given))
    cost = _bytes_per_document(settings)
    record = {name: getattr(settings, name) for name in given} | {"bytes_per_document": cost}
    if chosen(format) == "csv":
        points = [point | record for point in chances(settings)]
        write_rows(format, list(points[0]), points)
        return

    def view() -> Iterator["RenderableType"]:
        disk = f"about {cost:,} bytes a document, or {size(cost * 10**6)} a million"
        yield labelled(
            banding_facts(settings) | {"disk": f"{disk}, plus metadata and stored texts"}
        )
        yield from curve(settings)

    write_record(format, record | {"chances": chances(settings)}, view)


def _bytes_per_document(settings: "Settings") -> int:
    """Fitted to SQLite indexes of documents with short ids and no metadata."""
    # Once pages can grow no larger, a few long signatures leave much of each one empty.
    to_a_page = (_LARGEST_PAGE - 1) // (4 * settings.num_hashes)
    signature = max(4.25 * settings.num_hashes, _LARGEST_PAGE / to_a_page)
    return int(round(signature + 8.5 * settings.bands + 75, -1))


def banding_facts(settings: "Settings") -> dict[str, object]:
    return {
        "threshold": settings.threshold,
        "signature": counted(settings.num_hashes, "hash", "hashes"),
        "bands": f"{settings.bands:,} of {counted(settings.rows, 'row')}, which find 99% of the"
        f" pairs at {settings.banding.lowest_threshold} and over",
    }


def chances(settings: "Settings") -> list[dict[str, Any]]:
    similarities = sorted({step / 10 for step in range(1, 11)} | {settings.threshold})
    return [{"similarity": at, "chance": settings.banding.chance(at)} for at in similarities]


def curve(settings: "Settings") -> Iterator["RenderableType"]:
    from rich.text import Text

    yield Text("\nsimilarity  chance of sharing a band", "bold")
    for point in chances(settings):
        similarity, chance = point["similarity"], point["chance"]
        line = Text(f"{similarity:10.2f}  {chance:6.4f}  ", no_wrap=True)
        counts = similarity >= settings.threshold
        line.append("█" * round(chance * _BAR_CELLS), "green" if counts else "dim")
        yield line.append(" threshold" if similarity == settings.threshold else "")
