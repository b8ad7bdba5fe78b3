"""The commands that show what an index holds: `info`, `list` and `show`."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from neardex import UnknownIdError
from neardex.cli import options, output
from neardex.cli.commands.tune import chance_curve, describe_banding, render_chance_curve
from neardex.cli.options import OutputFormat, argument
from neardex.cli.terminal import escape_controls, stdout_console
from neardex.plurals import format_count

if TYPE_CHECKING:
    from rich.console import RenderableType

    from neardex import Document, Index, Info
    from neardex.ids import Id


def info(
    location: str = options.INDEX,
    *,
    format: OutputFormat | None = options.FORMAT,
    database: options.OpenOptions,
) -> None:
    """Show an index's size, settings and chances of finding a pair.

    Examples:
        neardex info news.db
    """
    with database.open(location, read_only=True) as index:
        index_info = index.info()
    record = index_info.as_dict() | {"chances": chance_curve(index_info.settings)}
    output.print_record(format, record, lambda: _render_info(index_info))


def _render_info(info: "Info") -> Iterator["RenderableType"]:
    settings = info.settings
    size = output.format_size(info.size_bytes)
    if info.documents >= 1000:  # In a smaller index, the fixed overhead would distort the average.
        size += f", {output.format_size(info.size_bytes / info.documents)} per document"
    shingles = format_count(settings.k, "word" if settings.unit == "word" else "character")
    ignored = {
        "stop symbol": len(settings.stop_symbols),
        "stop word": len(settings.stop_words),
        "boilerplate text": len(settings.ignore),
    }
    ignored_counts = [format_count(count, noun) for noun, count in ignored.items() if count]
    passages = f"{format_count(settings.passage_words, 'word')} or more"
    yield output.key_value_table(
        {
            "index": f"{info.location} ({info.database})",
            "documents": f"{info.documents:,}",
            "size": size,
            **describe_banding(settings),
            "shingles": f"{shingles}, repeats counted" if settings.bag else shingles,
            "symbols": "compared" if settings.symbols else "not compared",
            "spelling": "variants are equal" if settings.fold else "variants differ",
            "seed": settings.seed,
            "ignored": ", ".join(ignored_counts) or "nothing",
            "texts": "stored" if settings.store_text else "not stored",
            "passages": passages if settings.passages else "not indexed",
            "id type": settings.id_type,
            "partitioned by": settings.partition_by or "nothing",
            "indexed keys": ", ".join(settings.indexed_keys) or "none",
        }
    )
    yield from render_chance_curve(settings)


def list_documents(
    location: str = options.INDEX,
    *,
    limit: int | None = options.LIMIT,
    format: OutputFormat | None = options.FORMAT,
    filters: options.FilterOptions,
    database: options.OpenOptions,
) -> None:
    """List the documents in an index, oldest first.

    Each has its `id`, `added_at` and `metadata`, and its `group` once the index has groups.

    Examples:
        neardex list news.db --limit 10
        neardex list news.db --where site=wire --format csv
    """
    where = filters.parse()
    with database.open(location, read_only=True) as index:
        documents = islice(index.documents(where=where), limit and min(limit, sys.maxsize))
        columns = _columns(index)
        output.print_rows(format, columns, (_as_row(each, columns) for each in documents))


def show(
    location: str = options.INDEX,
    ids: list[str] = argument("ID...", "The ids of the documents."),
    *,
    format: OutputFormat | None = options.FORMAT,
    database: options.OpenOptions,
) -> None:
    """Show stored documents by id.

    It prints what `list` does, with any stored `text`. JSON Lines and CSV add the `signature`.

    Examples:
        neardex show news.db a17
    """
    with database.open(location, read_only=True) as index:
        documents = [get_document(index, id) for id in parse_ids(index, ids)]
        columns = _columns(index)
    if output.resolve_format(format) != "table":
        columns += ["text", "signature"]
        output.print_rows(format, columns, (_as_row(each, columns) for each in documents))
        return
    console = stdout_console()
    for position, document in enumerate(documents):
        if position > 0:
            console.print()
        console.print(output.key_value_table(_as_row(document, columns)))
        if (text := document.text) is not None:
            text = text.replace("\r\n", "\n") if isinstance(text, str) else " ".join(text)
            console.out("\n" + escape_controls(text.rstrip(), keep="\n\t"))


def _columns(index: "Index") -> list[str]:
    return ["id", *(["group"] if index.settings.has_groups else []), "added_at", "metadata"]


def _as_row(document: "Document", columns: list[str]) -> dict[str, Any]:
    row = {name: getattr(document, name) for name in columns}
    return row | {"added_at": document.added_at.isoformat(timespec="seconds")}


def parse_ids(index: "Index", texts: Iterable[str]) -> list["Id"]:
    """Turn ids that the user typed into ids of the index's type."""
    from neardex.ids import ID_TYPES

    id_type = index.settings.id_type
    return list(texts if id_type == "str" else map(ID_TYPES[id_type].parse, texts))


def get_document(index: "Index", id: "Id") -> "Document":
    """Return the stored document with this id, or raise `UnknownIdError`."""
    if (document := index.get(id)) is None:
        raise UnknownIdError(f"There is no document {str(id)!r}. `neardex list` shows the ids.")
    return document
