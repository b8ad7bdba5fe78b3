"""The `info` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from neardex.cli.banding import chance_curve, describe_banding, render_chance_curve
from neardex.cli.formatting import format_size
from neardex.cli.options.common import FormatOption, IndexArgument
from neardex.cli.options.database import OpenOptions
from neardex.cli.output import key_value_table, print_record
from neardex.plurals import format_count

if TYPE_CHECKING:
    from rich.console import RenderableType

    from neardex import Info


def info(location: IndexArgument, *, format: FormatOption = None, database: OpenOptions) -> None:
    """Show the size and the settings of an index.

    A chart shows how likely the index is to find a pair of documents, depending on how similar
    they are.

    Examples:
        neardex info news.db
    """
    with database.open(location, read_only=True) as index:
        index_info = index.info()
    record = index_info.as_dict() | {"chances": chance_curve(index_info.settings)}
    print_record(format, record, lambda: _render(index_info))


def _render(info: "Info") -> Iterator["RenderableType"]:
    settings = info.settings
    size = format_size(info.size_bytes)
    if info.documents >= 1000:  # In a smaller index, the fixed overhead would distort the average.
        size += f", {format_size(info.size_bytes / info.documents)} per document"
    shingles = format_count(settings.k, "word" if settings.unit == "word" else "character")
    ignored = [
        format_count(len(values), noun)
        for values, noun in (
            (settings.stop_symbols, "stop symbol"),
            (settings.stop_words, "stop word"),
            (settings.ignore, "boilerplate text"),
        )
        if values
    ]
    passages = f"{format_count(settings.passage_words, 'word')} or more"
    yield key_value_table(
        {
            "index": f"{info.location} ({info.database})",
            "documents": f"{info.documents:,}",
            "size": size,
            **describe_banding(settings),
            "shingles": f"{shingles}, repeats counted" if settings.bag else shingles,
            "symbols": "compared" if settings.symbols else "not compared",
            "spelling": "variants are equal" if settings.fold else "variants differ",
            "seed": settings.seed,
            "ignored": ", ".join(ignored) or "nothing",
            "texts": "stored" if settings.store_text else "not stored",
            "passages": passages if settings.passages else "not indexed",
            "id type": settings.id_type,
            "partitioned by": settings.partition_by or "nothing",
            "indexed keys": ", ".join(settings.indexed_keys) or "none",
        }
    )
    yield from render_chance_curve(settings)
