"""Describing which pairs an index's bands can find and what they cost, for `info` and `tune`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from neardex.plurals import format_count

if TYPE_CHECKING:
    from rich.console import RenderableType

    from neardex import Settings

_CHART_WIDTH = 40
_MAX_SQLITE_PAGE_BYTES = 65_536


def describe_banding(settings: "Settings") -> dict[str, object]:
    """Return the threshold, the signature and the bands, as rows for `key_value_table`."""
    return {
        "threshold": settings.threshold,
        "signature": format_count(settings.num_hashes, "hash", "hashes"),
        "bands": f"{settings.bands:,} of {format_count(settings.rows, 'row')}, which find 99% of"
        f" pairs with a similarity of {settings.banding.lowest_threshold} or more",
    }


def chance_curve(settings: "Settings") -> list[dict[str, float]]:
    """Return the chance of finding a pair at the threshold, and at similarities 0.1, 0.2, ... 1."""
    similarities = sorted({step / 10 for step in range(1, 11)} | {settings.threshold})
    return [
        {"similarity": similarity, "chance": settings.banding.chance(similarity)}
        for similarity in similarities
    ]


def render_chance_curve(settings: "Settings") -> Iterator["RenderableType"]:
    """Yield the lines of a bar chart of `chance_curve`."""
    from rich.text import Text as RichText

    yield RichText("\nsimilarity  chance of finding the pair", "bold")
    for point in chance_curve(settings):
        similarity, chance = point["similarity"], point["chance"]
        line = RichText(f"{similarity:10.2f}  {chance:6.4f}  ", no_wrap=True)
        style = "green" if similarity >= settings.threshold else "dim"
        line.append("█" * round(chance * _CHART_WIDTH), style)
        yield line.append(" threshold" if similarity == settings.threshold else "")


def estimate_document_bytes(settings: "Settings") -> int:
    """Estimate the disk space that one document takes.

    The constants were fitted to SQLite indexes of documents with short ids and no metadata.
    """
    # Only a few very long signatures fit in the largest page, and the rest of the page is wasted.
    signatures_per_page = (_MAX_SQLITE_PAGE_BYTES - 1) // (4 * settings.num_hashes)
    signature_bytes = max(4.25 * settings.num_hashes, _MAX_SQLITE_PAGE_BYTES / signatures_per_page)
    return int(round(signature_bytes + 8.5 * settings.bands + 75, -1))
