"""`init` and `add`."""

import contextlib
import os
from collections import Counter, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from neardex.cli.commands.deduplicating import DROPPED_COLUMNS, judged
from neardex.cli.failures import WrongCallError
from neardex.cli.feed import Feed, Input
from neardex.cli.options import (
    Exact,
    Format,
    Location,
    NewDatabase,
    Scheduler,
    Sources,
    file_of,
    option,
    refuse_together,
)
from neardex.cli.results import results
from neardex.cli.settings import IndexSettings
from neardex.cli.terminal import counted, screen
from neardex.errors import IndexNotFoundError, SourceError

if TYPE_CHECKING:
    from neardex import Counts, Index


def init(location: Location, settings: IndexSettings, database: NewDatabase) -> None:
    """Create an empty index.

    Its settings are stored, so later commands need only its name. `add` creates an index too.

    Examples:
        neardex init essays.db --store-text --passages
        neardex init tweets.db --unit char --k 5 --threshold 0.8
    """
    given = settings.given()
    try:
        index, outcome = database.open(location, create=False, **given), "already exists"
    except IndexNotFoundError:
        index, outcome = database.open(location, **given), "is ready"
    with index:
        info = index.info()
    screen.note(f"{info.location} {outcome}, with a threshold of {info.settings.threshold}.")


def add(
    location: Location,
    sources: Sources,
    *,
    replace: Annotated[
        bool, option(None, "Overwrite a document whose text or metadata changed.", "--replace")
    ] = False,
    remove_missing: Annotated[
        bool, option(None, "Remove files that have left the folders.", "--remove-missing")
    ] = False,
    if_new: Annotated[
        bool, option(None, "Leave out, and list, near-copies of what is stored.", "--if-new")
    ] = False,
    exact: Exact = False,
    format: Format = None,
    scheduler: Scheduler = None,
    input: Input,
    settings: IndexSettings,
    database: NewDatabase,
) -> None:
    """Add documents to an index, creating it if need be.

    Documents are committed as they go, and a rerun adds only what is missing.

    Examples:
        neardex add news.db articles.jsonl
        neardex add news.db feed.csv --text-field title --text-field body --id-field url
        neardex add essays.db essays/ --replace --remove-missing
        tail -f feed.jsonl | neardex add news.db - --if-new
    """
    refuse_together(if_new=if_new, replace=replace)
    refuse_together(if_new=if_new, scheduler=scheduler)
    if exact and not if_new:
        raise WrongCallError(
            "--exact goes with --if-new. To allow exact queries, use --store-text."
        )
    if remove_missing and not any(map(os.path.isdir, sources)):
        raise WrongCallError(
            "--remove-missing looks for files that have left a folder, and no SOURCE is one."
            " To remove records, use `neardex remove` or `neardex prune`."
        )
    given = ({"store_text": True} if exact else {}) | settings.given()
    feed = Feed(sources, input, file_of(location))
    try:
        documents = feed.documents(may_be_none=remove_missing)
    except SourceError as error:
        error.committed = 0
        raise
    tally: Counter[str] = Counter()
    with database.open(location, **given) as index:
        with _reassuring(index), feed.consumed("Adding"):
            if remove_missing:  # First, or --if-new would drop a renamed file for its old self.
                tally["removed"] = index.remove_many(feed.reading.gone(index))
            if if_new:
                verdicts = index.dedup(documents, exact=exact, on_error=feed.on_error)
                with results(format, DROPPED_COLUMNS) as dropped:
                    deque(judged(verdicts, feed.reading, dropped, tally), maxlen=0)
            else:
                tally.update(_add_all(index, documents, feed, replace, scheduler)._asdict())
        others = ("replaced", "unchanged", "dropped", "removed")
        screen.note(
            f"Added {counted(tally['added'], 'document')}"
            + "".join(f", {tally[name]:,} {name}" for name in others if tally[name])
            + f". The index holds {len(index):,}."
        )


@contextlib.contextmanager
def _reassuring(index: "Index") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(
            f"The index is sound, and holds {counted(len(index), 'document')}."
            " The same command will add the rest."
        )
        raise


def _add_all(
    index: "Index", documents: Iterator[Any], feed: Feed, replace: bool, scheduler: str | None
) -> "Counts":
    if scheduler is None:
        return index.add_many(documents, replace=replace, on_error=feed.on_error)
    from neardex import dask

    with dask.connect(scheduler) as client:
        return dask.add(index, documents, client=client, replace=replace, on_error=feed.on_error)
