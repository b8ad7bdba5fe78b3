"""`info`, `list` and `show`."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from neardex.cli.commands.tuning import banding_facts, chances, curve
from neardex.cli.options import Database, Filters, Format, Limit, Location, argument
from neardex.cli.results import chosen, labelled, write_record, write_rows
from neardex.cli.terminal import console, counted, printable, size
from neardex.errors import UnknownIdError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from neardex import Document, Index


def info(location: Location, *, format: Format = None, database: Database) -> None:
    """Show the size and the settings of an index.

    The curve is the chance of finding a pair, at each similarity, by the stored bands.

    Examples:
        neardex info news.db
    """
    with database.open(location, read_only=True) as index:
        facts = index.info()
    settings = facts.settings

    def view() -> Iterator["RenderableType"]:
        each = f", {size(facts.size_bytes / facts.documents)} a document" if facts.documents else ""
        unit = "word" if settings.unit == "word" else "character"
        left_out = [
            counted(len(values), noun)
            for values, noun in (
                (settings.stop_symbols, "stop symbol"),
                (settings.stop_words, "stop word"),
                (settings.ignore, "template"),
            )
            if values
        ]
        yield labelled(
            {
                "index": f"{facts.location} ({facts.database})",
                "documents": f"{facts.documents:,}",
                "size": size(facts.size_bytes) + (each if facts.documents >= 1000 else ""),
                **banding_facts(settings),
                "shingles": counted(settings.k, unit) + (", repeats counted" * settings.bag),
                "seed": settings.seed,
                "left out": ", ".join(left_out) or "nothing",
                "texts": "stored" if settings.store_text else "not stored",
                "passages": (
                    f"{counted(settings.passage_words, 'word')} or more"
                    if settings.passages
                    else "not indexed"
                ),
            }
        )
        yield from curve(settings)

    write_record(format, facts.as_dict() | {"chances": chances(settings)}, view)


def list_documents(
    location: Location,
    *,
    filters: Filters,
    limit: Limit = None,
    format: Format = None,
    database: Database,
) -> None:
    """List the documents of an index, first added first.

    Examples:
        neardex list news.db --limit 10
        neardex list news.db --where site=wire --format csv
    """
    where = filters.parsed()
    with database.open(location, read_only=True) as index:
        documents = islice(index.documents(where=where), limit and min(limit, sys.maxsize))
        write_rows(format, ["id", "added_at", "metadata"], map(_summary, documents))


def show(
    location: Location,
    ids: Annotated[list[str], argument("ID...", "The documents to show.")],
    *,
    format: Format = None,
    database: Database,
) -> None:
    """Show what an index holds under some ids.

    That includes the text if it is stored and, except in a table, the signature.

    Examples:
        neardex show news.db a17
    """
    with database.open(location, read_only=True) as index:
        documents = [stored(index, id) for id in ids]
    if chosen(format) != "table":
        rows = [_summary(d) | {"text": d.text, "signature": d.signature} for d in documents]
        write_rows(format, list(rows[0]), rows)
        return
    drawing = console()
    for at, document in enumerate(documents):
        if at:
            drawing.print()
        drawing.print(labelled(_summary(document)))
        if (text := document.text) is not None:
            text = text.replace("\r\n", "\n") if isinstance(text, str) else " ".join(text)
            drawing.out("\n" + printable(text.rstrip(), keep="\n\t"))


def stored(index: "Index", id: str) -> "Document":
    document = index.get(id)
    if document is None:
        raise UnknownIdError(f"There is no document {id!r}. `neardex list` shows the ids.")
    return document


def _summary(document: "Document") -> dict[str, Any]:
    added_at = document.added_at.isoformat(timespec="seconds")
    return {"id": document.id, "added_at": added_at, "metadata": document.metadata}
