"""Setting up the deduplication job for `dedup` and `add --if-new`, and printing its results."""

import contextlib
import dataclasses
import functools
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

from neardex import Index, IndexNotFoundError, InvalidValueError, Settings, SourceError
from neardex.cli.against import Against
from neardex.cli.boilerplate import learn_boilerplate, open_ignoring_common
from neardex.cli.errors import UsageError
from neardex.cli.excerpts import differing_excerpts, excerpt, ignored_passages
from neardex.cli.options.common import OutputFormat
from neardex.cli.options.database import CreateOptions, sqlite_path
from neardex.cli.options.dedup import DedupCommandOptions
from neardex.cli.options.input import InputOptions
from neardex.cli.options.settings import IndexSettingsOptions, settings_needed
from neardex.cli.output import RowWriter, format_fields, open_row_writer, resolve_format
from neardex.cli.reader import InputReader
from neardex.cli.short_texts import note_short_texts
from neardex.cli.terminal import escape_stdout, terminal
from neardex.deduplicate import settings_for
from neardex.jobs.decisions import GROUPS_SHOWN, Decisions
from neardex.jobs.dedup import DedupJob
from neardex.keep import KEEP_VALUE, KeepRule
from neardex.outputs import STDOUT_NAMES, check_output_path, index_files, is_device
from neardex.plurals import format_count
from neardex.results import ReferenceMatch
from neardex.search.criteria import Criteria, Measure
from neardex.sources import Reading, RecordWriter
from neardex.sources.formats import format_named_by
from neardex.sources.streams import new_file
from neardex.store.schema import REVISIONS

_DROPPED_COLUMNS = ("id", "kept", "similarity", "identical", "source", "text", "kept_text")


def add_new(
    index: Index,
    reader: InputReader,
    format: OutputFormat | None,
    keeps_templates: bool,
    *,
    measure: Measure,
    exact: bool,
    replace: bool,
) -> Counter[str]:
    """Add the records that the job keeps, print the others, and count each outcome."""
    job = DedupJob(
        settings=index.settings,
        criteria=Criteria(exact=exact, measure=measure),
        keeps_templates=keeps_templates,
        on_error=reader.on_error,
        index=index,
        replace=replace,
    )
    with job, open_row_writer(format, _DROPPED_COLUMNS) as rows:
        printer = _Printer(job, rows)
        for stretch in job.stretches(reader.reading):
            printer.print_drops(job.decide(stretch))
    printer.warn_of_spared()
    return job.summary.outcomes


def run_dedup(
    sources: list[str],
    options: DedupCommandOptions,
    input_options: InputOptions,
    settings: IndexSettingsOptions,
    database: CreateOptions,
) -> None:
    """Deduplicate the sources, write the outputs, and print the summary."""
    location, rule, keywords = options.location, KeepRule.parse(options.keep), settings.load()
    if options.dry_run:
        database = dataclasses.replace(database, journal=None)  # The file would remember it.
    index_path, key = location and sqlite_path(location), settings.partition_by
    needs_stored = location is not None and (input_options.metadata_fields or options.against)
    stored = database.stored_settings(location) if location and needs_stored else None
    key = key or (stored.partition_by if stored else None)
    with Against(options, input_options, database, sources, key) as against:
        key = key or (None if against.index is None else against.index.settings.partition_by)
        # A pipe to a pipe may never end, so its records are passed on as they are decided.
        may_stream = rule.kind == "first" and options.scheduler is None
        may_stream &= is_device(options.output or options.dropped or "")
        reader = InputReader(
            sources,
            input_options.keeping(key),
            index_path,
            keep_metadata=location is not None or bool(key) or may_stream,
            extra_field=rule.field,
            # An index must get the same metadata as from `add`, or the records would seem changed.
            extra_key=None if location is None else KEEP_VALUE,
            check_options=not options.against,  # An option may be meant for those files.
        )
        reading, is_stream = reader.reading, may_stream and reader.has_pipe
        against.require_separate(reading)
        inputs = [*reading.paths, *settings.files, *against.paths]
        _check_outputs(options, inputs, index_path)
        copied, writer = reading if is_stream else reading.skim(), None
        if options.output is not None:
            protected = [*inputs, *(index_files(index_path) if index_path else ())]
            protected += filter(None, [options.dropped])
            writer = copied.writer(
                options.output, overwrite=options.force, protect=protected, dry_run=options.dry_run
            )
        job = DedupJob(
            settings=stored
            or settings_for(keywords | {"against": None if location else against.index}),
            criteria=Criteria(exact=options.exact, measure=options.measure),
            rule=rule,
            against_only=options.against_only,
            keeps_templates=options.ignore_common is not False,
            on_error=reader.on_error,
            replace=options.replace,
            run=reading.digest() if location is not None and not is_stream else None,
            drops_stored=is_stream,
            lists_drops=options.dropped is not None,
            needs_kept_texts=is_stream and options.dropped is not None,
            resources=database.resource_keywords(),
        )
        # The outputs are completed first, and only then is the index's transaction committed. So a
        # record counts as seen only once an output holds it.
        with (
            reader.track("Deduplicating"),
            contextlib.ExitStack() as services,
            _open_outputs(options, writer, [*inputs, *filter(None, [index_path])]) as rows,
        ):
            # Reading the first records makes a wrong option or output fail before the work.
            allow_empty = writer is not None and writer.names_folder
            reader.documents(allow_empty=allow_empty, may_sample=True)
            if not (reader.has_stdin or reader.has_pipe):
                copied.read_ahead()
            _prepare(job, options, keywords, reader, against, database, services)
            printer = _Printer(services.enter_context(job), rows, against)
            for decisions in job.copy(reading, copied, writer):
                printer.print_drops(decisions)
            if writer:
                _check_folder(writer, options, input_options.skip_bad)
        printer.summarize(reading, writer, options.dry_run)
        note_short_texts(reading, job.settings, keywords)


def _prepare(
    job: DedupJob,
    options: DedupCommandOptions,
    keywords: dict[str, Any],
    reader: InputReader,
    against: Against,
    database: CreateOptions,
    services: contextlib.ExitStack,
) -> None:
    """Give a job its settings, its reference, and its index or cluster, which `services` closes."""
    location, is_stream = options.location, job.drops_stored
    against.load(job.settings, ignores_shared_text=job.keeps_templates)
    job.reference = against.reference
    choose = job.reference.unquoted if job.reference else None
    if location is None and options.ignore_common:
        learnt = learn_boilerplate(
            reader, job.settings.as_dict(), is_stream=is_stream, choose=choose
        )
        job.settings = Settings.from_options(learnt)
    elif location is not None:
        keywords = settings_needed(options.exact, options.measure) | keywords
        if options.dry_run:
            location = services.enter_context(_dry_run_location(database, location))
        if options.ignore_common:
            index = open_ignoring_common(
                database, location, reader, keywords, is_stream=is_stream, choose=choose
            )
        else:
            index = database.open(location, reader.reading.paths, **keywords)
        job.index, job.settings = services.enter_context(index), index.settings
        if options.dry_run or not is_stream:
            services.enter_context(_rolled_back(index) if options.dry_run else index.transaction())
    if options.scheduler is not None:
        from neardex.dask import connect
        from neardex.dask.deduplicate import find_duplicates

        client = services.enter_context(connect(options.scheduler))
        job.find_duplicates = functools.partial(find_duplicates, client, options.exact)


def _check_outputs(options: DedupCommandOptions, inputs: list[str], index_path: str | None) -> None:
    checks: dict[str, Any] = {
        "overwrite": options.force,
        "index_file": index_path,
        "inputs": inputs,
    }
    if options.output is not None:
        check_output_path(options.output, allow_folder=True, **checks)
    if options.dropped is not None:
        check_output_path(options.dropped, other_outputs=filter(None, [options.output]), **checks)
        if format_named_by(options.dropped) not in (None, "text", "csv", "json", "jsonl"):
            raise UsageError(f"--dropped takes a .jsonl or a .csv file, not {options.dropped}.")


@contextlib.contextmanager
def _open_outputs(
    options: DedupCommandOptions, writer: RecordWriter | None, quoted: list[str]
) -> Iterator[RowWriter | None]:
    """Complete the outputs only if the block succeeds. Give the writer of `--dropped`."""
    with contextlib.ExitStack() as stack:
        rows, path = None, options.dropped
        if options.output in STDOUT_NAMES:
            stack.enter_context(escape_stdout())
        if path is not None:
            named: OutputFormat = "csv" if format_named_by(path) == "csv" else "jsonl"
            columns = (*_DROPPED_COLUMNS, "against") if options.against else _DROPPED_COLUMNS
            file = stack.enter_context(new_file(path, quoted))
            format = resolve_format(None) if path == "-" else named
            rows = stack.enter_context(open_row_writer(format, columns, file))
        if writer:
            stack.enter_context(writer)
        yield rows


def _check_folder(writer: RecordWriter, options: DedupCommandOptions, skips_bad: bool) -> None:
    """Do not let an output folder seem clean while it holds files that may not be."""
    if options.against and writer.unread_files:
        if not skips_bad:
            raise SourceError(
                f"{writer.unread_files[0]} could not be read, so it may hold matches of --against."
                " Nothing was written. Pass --skip-bad to leave such files out."
            )
        writer.copies_unread = False
    # These are not deleted, since one may be the only copy that an earlier run kept.
    if leftovers := writer.find_leftovers():
        message = (
            f"{options.output} already holds {format_count(len(leftovers), 'file')} that this run"
            f" leaves out, such as {leftovers[0]}."
        )
        # With an index, the folder may be meant to collect what each of many runs has kept.
        if options.against and options.location is None:
            raise SourceError(f"{message} Nothing was written. Empty the folder, or name another.")
        terminal.warn(f"Warning: {message} Nothing is deleted from the folder.")


class _Printer:
    """Prints what a job has dropped, to `rows` if there are any, and what it has kept in doubt."""

    def __init__(
        self, job: DedupJob, rows: RowWriter | None, against: Against | None = None
    ) -> None:
        self._summary, self._rows, self._against = job.summary, rows, against
        self._ignored, self._warned_count = ignored_passages(job.settings), 0

    def print_drops(self, decisions: Decisions) -> None:
        if not self._warned_count:  # The input may never end.
            self.warn_of_spared()
        if self._rows is None:
            return
        for match, record, kept in decisions.drops():
            texts: list[Any] = [excerpt(record.text, self._ignored), None]
            if match.identical or kept.text is not None:
                texts = (
                    [texts[0]] * 2
                    if match.identical
                    else differing_excerpts(record.text, kept.text)
                )
            values = record.id, match.id, match.similarity, match.identical, str(record.place)
            row = dict(zip(_DROPPED_COLUMNS, (*values, *texts), strict=True))
            if self._against and self._against.reference:
                source = self._against.location or str(kept.place)
                row["against"] = source if isinstance(match, ReferenceMatch) else None
            self._rows.write(row)
        self._rows.flush()  # The program that writes to a pipe may be waiting for these.

    def warn_of_spared(self) -> None:
        spared = self._summary.spared
        if spared.reasons.total() > self._warned_count:
            self._warned_count = spared.reasons.total()
            for message in spared.describe("--text-field", "--ignore-common", "--no-ignore-common"):
                terminal.warn(message)

    def summarize(self, reading: Reading, writer: RecordWriter | None, is_dry_run: bool) -> None:
        """Say how many records were kept, what was compared, and which groups were the largest."""
        summary = self._summary
        self.warn_of_spared()
        total, dropped = summary.outcomes.total(), summary.outcomes["dropped"]
        kept = f"{total - dropped:,} of {format_count(total, 'document')}"
        if is_dry_run:
            terminal.info(f"Would keep {kept}, and drop {dropped:,}. This was a dry run.")
        else:
            terminal.info(f"Kept {kept}, and dropped {dropped:,}.")
        if self._against:
            has_fields = bool(reading.text_fields)
            self._against.summarize(summary.against_count, dropped, input_has_fields=has_fields)
        if writer and not is_dry_run and (unread := writer.unread_files):
            verb = "Copied" if writer.copies_unread else "Left out"
            terminal.warn(f"{verb} {format_count(len(unread), 'file')} that could not be compared.")
        if total:
            fields = format_fields(reading.text_fields)
            terminal.info(
                f"Compared the text in {fields}." if fields else "Compared the whole texts."
            )
        if largest := summary.group_sizes.most_common(GROUPS_SHOWN):
            terminal.info("The largest groups of near-duplicates, each with the start of one text:")
        for group, size in largest:
            terminal.info(f"{size + 1:>9,}  {excerpt(summary.group_texts[group], self._ignored)}")


class _RollBack(Exception):
    """Ends a transaction without committing it."""


@contextlib.contextmanager
def _dry_run_location(database: CreateOptions, location: str) -> Iterator[str]:
    """Give the location of the index that a dry run is to use, inside `_rolled_back`.

    That is `location` itself, unless merely opening it for writing could create, set up or upgrade
    the index. In those cases it is a temporary index with the same content.
    """
    with tempfile.TemporaryDirectory(prefix="neardex-") as folder:
        stand_in = os.path.join(folder, "index.db")
        with (
            contextlib.suppress(IndexNotFoundError),
            database.open(location, read_only=True) as index,
        ):
            info = index.info()
            if not info.documents:
                database.open(stand_in, **info.settings.as_dict()).close()
            elif info.format.startswith(f"{REVISIONS[-1]}/"):
                stand_in = location
            elif sqlite_path(location):
                index.backup(stand_in)
            else:
                raise InvalidValueError(
                    "The index is in an older format, which a dry run may not upgrade. Upgrade it"
                    " with `neardex init`, or name it with --against instead of --index."
                )
        yield stand_in


@contextlib.contextmanager
def _rolled_back(index: Index) -> Iterator[None]:
    """Run the block in a transaction that is never committed."""
    with contextlib.suppress(_RollBack), index.transaction():
        yield
        raise _RollBack
