"""The `dedup` command."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated, Any

import neardex
from neardex import NeardexError, SourceError
from neardex.cli.boilerplate import (
    BoilerplateGuard,
    IgnoreCommonOption,
    learn_boilerplate,
    open_ignoring_common,
)
from neardex.cli.errors import UsageError
from neardex.cli.formatting import format_count
from neardex.cli.held_output import hold_stdout
from neardex.cli.options.common import (
    ForceOption,
    MeasureOption,
    OutputFormat,
    SchedulerOption,
    SourcesArgument,
    flag,
    option,
    reject_combination,
)
from neardex.cli.options.database import CreateOptions, sqlite_path
from neardex.cli.options.input import InputOptions
from neardex.cli.options.settings import IndexSettingsOptions, settings_needed
from neardex.cli.output import RowWriter, open_row_writer, resolve_format
from neardex.cli.reader import InputReader
from neardex.cli.short_texts import note_short_texts
from neardex.cli.terminal import escape_stdout, terminal
from neardex.cli.verdicts import DROPPED_COLUMNS, VerdictLog, ignored_passages, label_documents

if TYPE_CHECKING:
    from neardex import Index, Settings, Verdict
    from neardex.sources import Reading

_STREAM_RECORDS_PER_COMMIT = 8192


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
    measure: MeasureOption = "jaccard",
    replace: Annotated[
        bool,
        flag(
            "--replace",
            "With --index, keep a record that has changed since the index saw its id, instead of"
            " stopping with an error.",
        ),
    ] = False,
    ignore_common: IgnoreCommonOption = None,
    force: ForceOption = False,
    input_options: InputOptions,
    settings: IndexSettingsOptions,
    database: CreateOptions,
    scheduler: SchedulerOption = None,
) -> None:
    """Copy documents, leaving out the near-duplicates.

    The first of each set of near-duplicates is kept, and is written unchanged in the format of the
    input. With --index, only the records that the index has not seen are written. Running the
    very same input again gives the same output, even after a crash.

    Examples:
        neardex dedup corpus.jsonl -o unique.jsonl --dropped dropped.csv
        neardex dedup today.csv -o new.csv --index seen.db
        neardex dedup prompts.jsonl -o unique.jsonl --ignore-common
        neardex dedup papers/ -o unique-papers/ --threshold 0.9 --exact
    """
    from neardex.outputs import STDOUT_NAMES, check_output_path, is_device

    reject_combination(index=location, scheduler=scheduler)
    reject_combination(measure=measure != "jaccard", scheduler=scheduler)
    reject_combination(partition_by=settings.partition_by, scheduler=scheduler)
    needing_index = {"replace": replace, "id-type": settings.id_type, "indexed": settings.indexed}
    for name, value in needing_index.items():
        if value and location is None:
            raise UsageError(f"--{name} can only be used with --index.")
    if output == dropped == "-":
        raise UsageError("-o and --dropped cannot both be standard output.")
    keywords = settings.load()
    index_path = None if location is None else sqlite_path(location)
    partition_key = settings.partition_by
    if input_options.metadata_fields and location is not None:
        partition_key = partition_key or database.stored_partition_key(location)
    reader = InputReader(
        sources,
        input_options.keeping(partition_key),
        index_path,
        keep_metadata=location is not None or bool(partition_key),
    )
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

    log, on_error = VerdictLog(reading), reader.on_error
    is_stream = reader.has_pipe and is_device(output)
    run = reading.digest() if location is not None and not is_stream else None
    # What goes to a named pipe or a device cannot be taken back, but standard output can be held.
    can_stop = not is_stream and (output in STDOUT_NAMES or not is_device(output))

    def prepare_log(settings: "Settings", is_first_run: bool) -> None:
        log.ignored = ignored_passages(settings)
        if ignore_common is not False:
            can_learn = is_first_run and not ignore_common
            log.guard = BoilerplateGuard(settings, can_stop=can_stop, can_learn=can_learn)

    def write(verdicts: Iterable["Verdict"]) -> None:
        kept_writer.write(log.keep_flags(verdicts))

    # The outputs are completed first, and only then is the index's transaction committed. So a
    # record counts as seen only once an output holds it.
    with reader.track("Deduplicating"), ExitStack() as services, ExitStack() as outputs:
        if can_stop and ignore_common is not False and {output, dropped} & set(STDOUT_NAMES):
            outputs.enter_context(hold_stdout())
        if output in STDOUT_NAMES:
            outputs.enter_context(escape_stdout())
        if dropped is not None:
            quoted = [*reading.paths, *([index_path] if index_path else [])]
            log.dropped_writer = outputs.enter_context(_open_dropped(dropped, quoted))
        outputs.enter_context(kept_writer)
        documents = reader.documents(
            allow_empty=kept_writer.names_folder, may_sample=bool(ignore_common)
        )
        if location is not None:
            keywords = settings_needed(exact, measure) | keywords
            if ignore_common:
                index = open_ignoring_common(
                    database, location, reader, keywords, is_stream=is_stream
                )
            else:
                index = database.open(location, reader.reading.paths, **keywords)
            log.index, chosen = services.enter_context(index), index.settings
            prepare_log(chosen, is_first_run=not len(index))
            if is_stream:
                _dedup_stream(
                    index, documents, write, on_error, measure=measure, exact=exact, replace=replace
                )
            else:
                services.enter_context(index.transaction())
                write(
                    index.dedup(
                        documents,
                        measure=measure,
                        exact=exact,
                        replace=replace,
                        run=run,
                        on_error=on_error,
                    )
                )
        else:
            if ignore_common:
                keywords = learn_boilerplate(reader, keywords, is_stream=is_stream)
            chosen = neardex.Settings.from_options(keywords)
            prepare_log(chosen, is_first_run=True)
            labelled = label_documents(documents, chosen, with_excerpts=dropped is not None)
            if scheduler is None:
                keywords |= database.resource_keywords()
                verdicts = neardex.dedup(
                    labelled, measure=measure, exact=exact, on_error=on_error, **keywords
                )
            else:
                from neardex import dask

                client = services.enter_context(dask.connect(scheduler))
                verdicts = dask.dedup_stream(
                    labelled, client=client, exact=exact, on_error=on_error, **keywords
                )
            write(_read_alongside(verdicts, reading) if read_twice else verdicts)
        log.check_boilerplate()
    _summarize(log, reading)
    note_short_texts(reading, chosen, keywords)


def _dedup_stream(
    index: "Index",
    reading: "Reading",
    write: Callable[[Iterable["Verdict"]], None],
    on_error: Callable[[NeardexError], None] | None,
    **keywords: Any,
) -> None:
    """Deduplicate a pipe that may never end, committing each part once it has been written out."""
    from neardex.ingest.stream import RecordSource

    start = next_start = 0

    def locate(error: NeardexError) -> NeardexError:
        error.position = None if error.position is None else start + error.position
        return error

    def skip(error: NeardexError) -> None:
        assert on_error is not None
        on_error(locate(error))

    def in_stream(verdict: "Verdict") -> "Verdict":
        """Count positions from the start of the pipe, and drop what was stored before this part."""
        outcome = neardex.Outcome.DROPPED if verdict.outcome == "unchanged" else verdict.outcome
        return verdict._replace(position=start + verdict.position, outcome=outcome)

    def as_source(records: Iterator[Any]) -> RecordSource:
        return RecordSource(lambda history: records)

    for burst in reading.bursts():
        start = next_start
        for first in burst:
            part = as_source(chain([first], islice(burst, _STREAM_RECORDS_PER_COMMIT - 1)))
            try:
                with index.transaction():
                    write(map(in_stream, index.dedup(part, on_error=on_error and skip, **keywords)))
            except NeardexError as error:
                raise locate(error) from None
            start += _STREAM_RECORDS_PER_COMMIT
        next_start = reading.count


def _summarize(log: VerdictLog, reading: "Reading") -> None:
    total, dropped = log.counts.total(), log.counts["dropped"]
    terminal.info(
        f"Kept {total - dropped:,} of {format_count(total, 'document')}, and dropped {dropped:,}."
    )
    if total:
        fields = " and ".join(f'"{name}"' for name in reading.text_fields)
        terminal.info(f"Compared the text in {fields}." if fields else "Compared the whole texts.")
    for line in log.describe_groups():
        terminal.info(line)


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
def _open_dropped(path: str, sources: list[str]) -> Iterator[RowWriter]:
    """Open the `--dropped` file, in the format that its name suggests."""
    from neardex.sources.formats import format_named_by
    from neardex.sources.output import new_file

    suggested = format_named_by(path)
    if suggested not in (None, "text", "csv", "json", "jsonl"):
        raise UsageError(f"--dropped takes a .jsonl or a .csv file, not {path}.")
    format: OutputFormat = "csv" if suggested == "csv" else "jsonl"
    if path == "-":
        format = resolve_format(None)
    with new_file(path, sources) as file, open_row_writer(format, DROPPED_COLUMNS, file) as writer:
        yield writer
