"""`write_report`: from an index to a page on disk."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from neardex import validation
from neardex.errors import InvalidValueError, SettingsError, StorageError
from neardex.index import Index
from neardex.ingest.collect import Documents, OnError
from neardex.outputs import file_identity, is_device
from neardex.report import evidence, gathering, page
from neardex.report.gathering import Search
from neardex.search.criteria import Criteria
from neardex.search.filters import Where
from neardex.sources import Reading, index_files
from neardex.sources.output import new_file


class Summary(NamedTuple):
    """What a report found, and how much of that its page holds."""

    pairs: int
    """Pairs of documents, or of a query and a document."""
    listed: int
    """The pairs in the table."""
    with_texts: int
    """The listed pairs whose texts are shown."""
    clusters: int | None
    """`None` in a report on queries or passages."""
    queries: int | None
    """`None` in a report on an index's own pairs."""
    matched_queries: int | None


def write_report(
    index: Index,
    path: str | os.PathLike[str],
    *,
    queries: Documents | None = None,
    unread: Iterable[object] | None = None,
    on_error: OnError | None = None,
    threshold: float | None = None,
    where: Where | None = None,
    exact: bool = False,
    passages: bool | None = None,
    overwrite: bool = False,
) -> Summary:
    """Write a page on the index's pairs and clusters, or on what `queries` match in it.

    `queries` are `(id, text)` or `(id, text, metadata)`. With `passages`, which is the default for
    queries if the index has them, the score is the query's coverage, and `threshold` the least
    coverage. `passages=True` with no queries checks each stored text against the others. `exact`
    asks for similarities, and so turns that default off.

    The page lists `unread`, the inputs that could not be checked, which is iterated after the
    queries. If those are a `Reading`, it defaults to what that passed over. `on_error` is given
    the error of each query that is refused, and the report goes on.
    """
    if not isinstance(index, Index):
        raise validation.wrong_type("index", "an Index", index)
    if not isinstance(path, str | os.PathLike):
        raise validation.wrong_type("path", "a path", path)
    path = os.path.expanduser(path)
    _check_target(path, index.path, validation.boolean("overwrite", overwrite))

    settings = index.settings
    bar = Criteria.of(threshold, None, where, exact).bar(settings)
    if passages is None:
        passages = queries is not None and settings.passages and not exact
    if validation.boolean("passages", passages) and exact:
        raise InvalidValueError("exact is about similarities, so it cannot go with passages.")
    if unread is None:
        unread = _passed_over(queries) if isinstance(queries, Reading) else ()
    unread = validation.iterable("unread", unread, "descriptions of inputs")
    search = Search(
        0.0 if passages and threshold is None else bar.threshold, where, exact, passages
    )

    with tempfile.TemporaryFile() as spool:
        if queries is not None:
            findings = gathering.of_queries(index, queries, search, spool, on_error=on_error)
        elif not passages:
            findings = gathering.of_index(index, search)
        elif settings.store_text:
            stored = ((d.id, d.text or "", d.metadata) for d in index.documents(where=where))
            findings = gathering.of_queries(index, stored, search, spool, are_stored=True)
        else:
            raise SettingsError(
                "A report on an index's own passages needs the texts, and this index stores none."
                " Give the texts as queries, or create it with store_text=True (--store-text)."
            )
        rows = evidence.rows(index, findings.best(), spool)

    findings.note_unread(unread)
    html = page.render(index.info(), index.path, search, findings, rows)
    try:
        with new_file(path) as file:
            file.write(html.encode())
    except BrokenPipeError:
        raise  # The reader of the pipe has had enough, which is no fault.
    except OSError as error:
        raise StorageError(f"The report {path} cannot be written: {error.strerror}.") from None
    return Summary(
        pairs=findings.total,
        listed=len(rows),
        with_texts=sum(row.marked is not None for row in rows),
        clusters=None if findings.clusters is None else findings.clusters.sizes.total(),
        queries=findings.queries,
        matched_queries=None if findings.queries is None else findings.matched_queries,
    )


def _passed_over(reading: Reading) -> Iterator[object]:
    yield from reading.missed
    if reading.bad:
        yield f"Bad records skipped: {reading.bad:,}."


def _check_target(path: str, index_path: str | None, overwrite: bool) -> None:
    if "\0" in path or not path:
        raise InvalidValueError(f"{validation.short_repr(path)} is not a name for a file.")
    # By name and by inode alone: closing a descriptor of a live database drops SQLite's locks.
    own, target = index_files(index_path) if index_path else [], os.path.realpath(path)
    if target in own or file_identity(path) in set(map(file_identity, own)) - {None}:
        raise InvalidValueError(f"{path} is part of the index itself. Name another file.")
    if is_device(path):
        return
    if os.path.isdir(path) or path.endswith(os.sep):
        raise InvalidValueError(f"{path} is a folder. Name a file, such as report.html.")
    if not os.path.isdir(os.path.dirname(target)):
        raise InvalidValueError(f"The folder of {path} does not exist. Create it first.")
    if os.path.lexists(path) and not overwrite:
        raise InvalidValueError(f"{path} exists. To replace it, use overwrite=True (--force).")
