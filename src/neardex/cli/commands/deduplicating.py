"""`dedup`."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import TYPE_CHECKING, Annotated

import neardex
from neardex.cli.failures import WrongCallError
from neardex.cli.feed import Feed, Input
from neardex.cli.options import (
    Force,
    FormatName,
    NewDatabase,
    Scheduler,
    Sources,
    file_of,
    option,
    refuse_together,
)
from neardex.cli.outputs import check_outputs
from neardex.cli.results import Results, results
from neardex.cli.settings import IndexSettings
from neardex.cli.terminal import counted, guarded_stdout, screen
from neardex.errors import SourceError

if TYPE_CHECKING:
    from neardex import Verdict
    from neardex.sources import Reading

DROPPED_COLUMNS = ("id", "kept", "similarity", "identical", "source")


def dedup(
    sources: Sources,
    *,
    output: Annotated[
        str, option("FILE", "For the kept records; - is standard output.", "--output", "-o")
    ],
    dropped: Annotated[
        str | None, option("FILE", "List each dropped record here, as JSON Lines or .csv.")
    ] = None,
    location: Annotated[
        str | None, option("INDEX", "Also drop what it has seen, and add what is kept.", "--index")
    ] = None,
    exact: Annotated[bool, option(None, "Decide by the true Jaccard.", "--exact")] = False,
    force: Force = False,
    scheduler: Scheduler = None,
    input: Input,
    settings: IndexSettings,
    database: NewDatabase,
) -> None:
    """Copy a corpus without its near-duplicates.

    The first of each set of near-copies is kept, and written unchanged in the input's format.
    With --index, a rerun gives the same output, even after a crash.

    Examples:
        neardex dedup corpus.jsonl -o unique.jsonl --dropped dropped.csv
        neardex dedup today.csv -o new.csv --index seen.db
        neardex dedup papers/ -o unique-papers/ --threshold 0.9 --exact
    """
    refuse_together(index=location, scheduler=scheduler)
    if output == dropped == "-":
        raise WrongCallError("-o and --dropped cannot both be standard output.")
    given = settings.given()
    index_file = None if location is None else file_of(location)
    feed = Feed(sources, input, index_file)
    check_outputs(
        {"-o": output, "--dropped": dropped},
        force=force,
        index_file=index_file,
        reading=feed.reading,
        other_inputs=settings.files,
    )
    tally: Counter[str] = Counter()
    with feed.consumed("Sifting"), contextlib.ExitStack() as stack:
        if output in ("-", "/dev/stdout"):
            stack.enter_context(guarded_stdout())
        listed = None if dropped is None else stack.enter_context(_list_of_dropped(dropped))
        # A cluster gives no verdict until it has had everything. Files are read a second time for
        # the writer, which would otherwise hold them all in memory.
        twice = scheduler is not None and not feed.is_live
        reading = feed.second_reading() if twice else feed.reading
        writer = stack.enter_context(reading.writer(output, overwrite=force))
        documents, on_error = feed.documents(), feed.on_error
        if location is not None:
            needed = {"store_text": True} if exact else {}
            index = stack.enter_context(database.open(location, **needed | given))
            verdicts = index.dedup(documents, exact=exact, on_error=on_error)
        elif scheduler is not None:
            from neardex import dask

            client = stack.enter_context(dask.connect(scheduler))
            verdicts = dask.dedup_stream(
                documents, client=client, exact=exact, on_error=on_error, **given
            )
        else:
            given |= database.resources()
            verdicts = neardex.dedup(documents, exact=exact, on_error=on_error, **given)
        writer.write(
            judged(_in_step(verdicts, reading) if twice else verdicts, reading, listed, tally)
        )
    kept, total = tally.total() - tally["dropped"], tally.total()
    screen.note(f"Kept {kept:,} of {counted(total, 'document')}, and dropped {total - kept:,}.")


def _in_step(verdicts: Iterable["Verdict"], reading: "Reading") -> Iterator["Verdict"]:
    """Each verdict, once `reading` has come as far as its document."""
    ids = (id for id, _, _ in reading)
    # Reading the first opens the output, which must not be refused only after all the work.
    places = enumerate(chain(list(islice(ids, 1)), ids))
    for verdict in verdicts:
        if next((id for at, id in places if at == verdict.position), None) != verdict.id:
            raise SourceError("The sources changed while they were being read. Run this again.")
        yield verdict


def judged(
    verdicts: Iterable["Verdict"], reading: "Reading", dropped: Results | None, tally: Counter[str]
) -> Iterator[bool]:
    """Whether to keep each record read. It counts the outcomes, and lists the dropped records."""
    added, expected, is_live = 0, 0, reading.bytes_total is None
    for position, id, outcome, match in verdicts:
        if position != expected:  # Those between were refused, and have no verdict.
            yield from repeat(False, position - expected)
        expected = position + 1
        if match is None:
            added += 1
            yield True
            continue
        tally[outcome] += 1
        if dropped and outcome == "dropped":
            place = reading.place(position)
            row = id, match.id, match.similarity, match.identical, place and str(place)
            dropped.write(dict(zip(DROPPED_COLUMNS, row, strict=True)))
            if is_live:
                dropped.flush()
        yield outcome != "dropped"
    tally["added"] += added


@contextlib.contextmanager
def _list_of_dropped(path: str) -> Iterator[Results]:
    from neardex.sources.formats import format_named_by
    from neardex.sources.output import new_file

    named = format_named_by(path)
    if os.path.isdir(path) or named not in (None, "text", "csv", "json", "jsonl"):
        raise WrongCallError(f"--dropped takes a .jsonl or a .csv file, not {path}.")
    format: FormatName | None = None if path == "-" else "csv" if named == "csv" else "jsonl"
    with new_file(path) as file, results(format, DROPPED_COLUMNS, file) as rows:
        yield rows
