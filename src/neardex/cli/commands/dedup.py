"""The `dedup` command."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import TYPE_CHECKING, Annotated

import neardex
from neardex import SourceError
from neardex.cli.errors import UsageError
from neardex.cli.formatting import format_count
from neardex.cli.options.common import (
    ForceOption,
    OutputFormat,
    SchedulerOption,
    SourcesArgument,
    flag,
    option,
    reject_combination,
)
from neardex.cli.options.database import CreateOptions, sqlite_path
from neardex.cli.options.input import InputOptions
from neardex.cli.options.settings import IndexSettingsOptions
from neardex.cli.output import RowWriter, open_row_writer, resolve_format
from neardex.cli.reader import InputReader
from neardex.cli.terminal import escape_stdout, terminal
from neardex.cli.verdicts import DROPPED_COLUMNS, record_verdicts

if TYPE_CHECKING:
    from neardex import Verdict
    from neardex.sources import Reading


def dedup(
    sources: SourcesArgument,
    *,
    output: Annotated[
        str,
        option(
            "FILE",
            "Where to write the records that are kept. Use - for standard output.",
            "--output",
            "-o",
        ),
    ],
    dropped: Annotated[
        str | None,
        option(
            "FILE",
            "List the dropped records in this file, as CSV if its name ends in .csv and otherwise"
            " as JSON Lines.",
        ),
    ] = None,
    location: Annotated[
        str | None,
        option(
            "INDEX",
            "Also drop near-duplicates of the documents in this index, and add the kept records"
            " to it.",
            "--index",
        ),
    ] = None,
    exact: Annotated[
        bool, flag("--exact", "Use the exact similarity instead of an estimate.")
    ] = False,
    force: ForceOption = False,
    input_options: InputOptions,
    settings: IndexSettingsOptions,
    database: CreateOptions,
    scheduler: SchedulerOption = None,
) -> None:
    """Copy documents, leaving out the near-duplicates.

    The first of each set of near-duplicates is kept, and is written unchanged in the format of the
    input. With --index, running the command again gives the same output, even after a crash.

    Examples:
        neardex dedup corpus.jsonl -o unique.jsonl --dropped dropped.csv
        neardex dedup today.csv -o new.csv --index seen.db
        neardex dedup papers/ -o unique-papers/ --threshold 0.9 --exact
    """
    from neardex.outputs import check_output_path

    reject_combination(index=location, scheduler=scheduler)
    if output == dropped == "-":
        raise UsageError("-o and --dropped cannot both be standard output.")
    keywords = settings.load()
    index_path = None if location is None else sqlite_path(location)
    reader = InputReader(sources, input_options, index_path)
    # The writer below compares the output with the sources and applies --force, but it does not
    # know about the index or the files that the settings came from.
    check_output_path(
        output, overwrite=True, index_file=index_path, inputs=settings.files, allow_folder=True
    )
    if dropped is not None:
        check_output_path(
            dropped,
            overwrite=force,
            index_file=index_path,
            inputs=[*reader.reading.paths, *settings.files],
            other_outputs=[output],
        )
    # The writer holds each record in memory until its verdict arrives, and a cluster returns no
    # verdicts until it has seen every document. So with a cluster, the writer gets its own pass
    # over the files. A pipe cannot be read twice, and has to be held in memory.
    read_twice = scheduler is not None and not reader.has_pipe
    reading = reader.read_again() if read_twice else reader.reading
    kept_writer = reading.writer(output, overwrite=force)

    counts: Counter[str] = Counter()
    with reader.track("Deduplicating"), contextlib.ExitStack() as stack:
        if output in ("-", "/dev/stdout"):
            stack.enter_context(escape_stdout())
        dropped_writer = None if dropped is None else stack.enter_context(_open_dropped(dropped))
        stack.enter_context(kept_writer)
        documents, on_error = reader.documents(), reader.on_error
        if location is not None:
            keywords = ({"store_text": True} if exact else {}) | keywords
            index = stack.enter_context(database.open(location, **keywords))
            verdicts = index.dedup(documents, exact=exact, on_error=on_error)
        elif scheduler is not None:
            from neardex import dask

            client = stack.enter_context(dask.connect(scheduler))
            verdicts = dask.dedup_stream(
                documents, client=client, exact=exact, on_error=on_error, **keywords
            )
        else:
            keywords |= database.resource_keywords()
            verdicts = neardex.dedup(documents, exact=exact, on_error=on_error, **keywords)
        if read_twice:
            verdicts = _read_alongside(verdicts, reading)
        kept_writer.write(_keep_flags(record_verdicts(verdicts, reading, dropped_writer, counts)))

    total = counts.total()
    terminal.info(
        f"Kept {total - counts['dropped']:,} of {format_count(total, 'document')},"
        f" and dropped {counts['dropped']:,}."
    )


def _keep_flags(verdicts: Iterable["Verdict"]) -> Iterator[bool]:
    """Yield whether to keep each record that was read.

    A record that the library rejected under `--skip-bad` has no verdict, and is not kept.
    """
    next_position = 0
    for verdict in verdicts:
        if verdict.position > next_position:
            yield from repeat(False, verdict.position - next_position)
        next_position = verdict.position + 1
        yield verdict.outcome != "dropped"


def _read_alongside(verdicts: Iterable["Verdict"], reading: "Reading") -> Iterator["Verdict"]:
    """Yield each verdict after advancing `reading` to the document that the verdict is about."""
    ids = (id for id, _, _ in reading)
    # Reading the first document opens the output. Do that now, so that a problem with the output
    # is reported before the cluster starts work.
    numbered_ids = enumerate(chain(list(islice(ids, 1)), ids))
    for verdict in verdicts:
        id_read = next((id for position, id in numbered_ids if position == verdict.position), None)
        if id_read != verdict.id:
            raise SourceError(
                "The sources changed while they were being read. Run the command again."
            )
        yield verdict


@contextlib.contextmanager
def _open_dropped(path: str) -> Iterator[RowWriter]:
    """Open the `--dropped` file, in the format that its name suggests."""
    from neardex.sources.formats import format_named_by
    from neardex.sources.output import new_file

    suggested = format_named_by(path)
    if suggested not in (None, "text", "csv", "json", "jsonl"):
        raise UsageError(f"--dropped takes a .jsonl or a .csv file, not {path}.")
    format: OutputFormat = "csv" if suggested == "csv" else "jsonl"
    if path == "-":
        format = resolve_format(None)
    with new_file(path) as file, open_row_writer(format, DROPPED_COLUMNS, file) as writer:
        yield writer
