"""Setting up the deduplication job for `dedup` and `add --if-new`, and printing its results."""

import contextlib
import dataclasses
import functools
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

from neardex import Index, IndexNotFoundError, InvalidValueError, SourceError
from neardex.cli.against import Against
from neardex.cli.errors import UsageError
from neardex.cli.options import (
    CreateOptions,
    DedupCommandOptions,
    IndexSettingsOptions,
    InputOptions,
    OutputFormat,
    settings_needed,
    sqlite_path,
)
from neardex.cli.output import (
    RowWriter,
    differing_excerpts,
    excerpt,
    format_fields,
    ignored_passages,
)
from neardex.cli.reader import InputReader
from neardex.cli.terminal import escape_stdout, terminal
from neardex.deduplicate import settings_for
from neardex.jobs.decisions import GROUPS_SHOWN, Decisions
from neardex.jobs.dedup import DedupJob
from neardex.keep import KEEP_VALUE, KeepRule
from neardex.outputs import STDOUT_NAMES, check_output_path, index_files, is_device
from neardex.plurals import format_count
from neardex.results import ReferenceMatch
from neardex.search.criteria import Criteria, Measure
from neardex.sources import RecordWriter
from neardex.sources.formats import format_named_by
from neardex.sources.streams import new_file
from neardex.store.schema import REVISIONS

_DROPPED_COLUMNS = ("id", "kept", "similarity", "identical", "source", "text", "kept_text")


class DedupCommand:
    """One run of the `dedup` command, with its options."""

    def __init__(
        self,
        options: DedupCommandOptions,
        input_options: InputOptions,
        settings: IndexSettingsOptions,
        database: CreateOptions,
    ) -> None:
        self._options, self._input_options, location = options, input_options, options.location
        self._rule, self._keywords = KeepRule.parse(options.keep), settings.load()
        self._settings_files, self._index_path = settings.files, location and sqlite_path(location)
        # The file would remember the journal of a dry run.
        self._database = (
            dataclasses.replace(database, journal=None) if options.dry_run else database
        )
        needs_stored = input_options.metadata_fields or options.against
        self._stored = (
            self._database.stored_settings(location) if location and needs_stored else None
        )
        self._partition_key = settings.partition_by or (self._stored or settings).partition_by

    def run(self, sources: list[str]) -> None:
        """Deduplicate the sources, write the outputs, and print the summary."""
        options, key = self._options, self._partition_key
        with Against(options, self._input_options, self._database, sources, key) as against:
            reader = self._open_sources(sources, against)
            inputs = [*reader.reading.paths, *self._settings_files, *against.paths]
            outputs = _Outputs(options, reader, inputs, self._index_path)
            # The outputs are completed first, and only then is the index's transaction committed.
            # So a record counts as seen only once an output holds it.
            with reader.track("Deduplicating"), contextlib.ExitStack() as services, outputs.open():
                job = services.enter_context(self._prepare_job(reader, against, services))
                printer = _Printer(job, outputs.rows, against)
                for decisions in job.copy(reader.reading, outputs.copied, outputs.writer):
                    printer.print_drops(decisions)
            printer.summarize(reader, outputs.writer, options.dry_run)
            reader.note_short_texts(job.settings, self._keywords)

    def _open_sources(self, sources: list[str], against: Against) -> InputReader:
        options, has_index = self._options, self._options.location is not None
        key = self._partition_key or against.partition_key
        # A pipe to a pipe may never end, so its records are passed on as they are decided.
        may_stream = self._rule.kind == "first" and options.scheduler is None
        may_stream &= is_device(options.output or options.dropped or "")
        reader = InputReader(
            sources,
            self._input_options.keeping(key),
            self._index_path,
            keep_metadata=has_index or bool(key) or may_stream,
            may_stream=may_stream,
            extra_field=self._rule.field,
            # An index must get the same metadata as from `add`, or the records would seem changed.
            extra_key=KEEP_VALUE if has_index else None,
            check_options=not options.against,  # An option may be meant for those files.
        )
        against.require_separate(reader.reading)
        return reader

    def _prepare_job(
        self, reader: InputReader, against: Against, services: contextlib.ExitStack
    ) -> DedupJob:
        """Make the job, with any reference, and any index or cluster, which `services` closes."""
        options, location = self._options, self._options.location
        inherited = {"against": None if location else against.index}
        job = DedupJob(
            settings=self._stored or settings_for(self._keywords | inherited),
            criteria=Criteria(exact=options.exact, measure=options.measure),
            rule=self._rule,
            against_only=options.against_only,
            keeps_templates=options.ignore_common is not False,
            on_error=reader.on_error,
            replace=options.replace,
            is_stream=reader.is_stream,
            lists_drops=options.dropped is not None,
            resources=self._database.resource_keywords(),
        )
        job.reference = against.load(job.settings, ignores_shared_text=job.keeps_templates)
        if location is not None:
            job.run = None if reader.is_stream else reader.reading.digest()
            job.index = services.enter_context(self._open_index(location, reader, against))
            job.settings = job.index.settings
        elif options.ignore_common:
            job.settings = reader.ignore_boilerplate(job.settings, job.reference)
        if options.scheduler is not None:
            from neardex.dask import connect
            from neardex.dask.deduplicate import find_duplicates

            client = services.enter_context(connect(options.scheduler))
            job.find_duplicates = functools.partial(find_duplicates, client, options.exact)
        return job

    @contextlib.contextmanager
    def _open_index(self, location: str, reader: InputReader, against: Against) -> Iterator[Index]:
        """Open `--index` in one transaction, unless the job is to commit a stream as it goes."""
        options, database = self._options, self._database
        keywords = settings_needed(options.exact, options.measure) | self._keywords
        with contextlib.ExitStack() as stack:
            if options.dry_run:
                location = stack.enter_context(_dry_run_location(database, location))
            index = stack.enter_context(
                reader.open_index(
                    database, location, keywords, options.ignore_common, against.reference
                )
            )
            if options.dry_run or not reader.is_stream:
                stack.enter_context(_rolled_back(index) if options.dry_run else index.transaction())
            yield index


def add_new(
    index: Index,
    reader: InputReader,
    format: OutputFormat | None,
    ignore_common: bool | None,
    replace: bool,
    measure: Measure,
    exact: bool,
) -> Counter[str]:
    """Add the records that the job keeps, print the others, and count each outcome."""
    job = DedupJob(
        settings=index.settings,
        criteria=Criteria(exact=exact, measure=measure),
        keeps_templates=ignore_common is not False,
        on_error=reader.on_error,
        index=index,
        replace=replace,
    )
    with job, RowWriter(format, _DROPPED_COLUMNS) as rows:
        printer = _Printer(job, rows)
        for decisions in job.add(reader.reading):
            printer.print_drops(decisions)
    printer.warn_of_spared()
    return job.summary.outcomes


class _Outputs:
    """The files that `dedup` writes. Creating this checks that none replaces one of the `inputs`.

    Attributes:
        copied: The reading that the kept records are copied from.
        writer: The writer of `--output`, if there is one.
        rows: The writer of `--dropped`, if there is one and the outputs are open.
    """

    def __init__(
        self,
        options: DedupCommandOptions,
        reader: InputReader,
        inputs: list[str],
        index_path: str | None,
    ) -> None:
        self._options, self._reader = options, reader
        self._made_from = [*inputs, *filter(None, [index_path])]
        output, dropped, force = options.output, options.dropped, options.force
        checks: dict[str, Any] = {"overwrite": force, "index_file": index_path, "inputs": inputs}
        if output is not None:
            check_output_path(output, allow_folder=True, **checks)
        if dropped is not None:
            check_output_path(dropped, other_outputs=filter(None, [output]), **checks)
            if format_named_by(dropped) not in (None, "text", "csv", "json", "jsonl"):
                raise UsageError(f"--dropped takes a .jsonl or a .csv file, not {dropped}.")
        self.copied = reader.reading if reader.is_stream else reader.reading.skim()
        self.rows: RowWriter | None = None
        self.writer: RecordWriter | None = None
        if output is not None:
            others = [*inputs, *(index_files(index_path) if index_path else ()), dropped]
            self.writer = self.copied.writer(
                output, overwrite=force, protect=filter(None, others), dry_run=options.dry_run
            )

    @contextlib.contextmanager
    def open(self) -> Iterator[None]:
        """Open the outputs, and complete them only if the block succeeds."""
        options, reader, writer = self._options, self._reader, self.writer
        with contextlib.ExitStack() as stack:
            if options.output in STDOUT_NAMES:
                stack.enter_context(escape_stdout())
            if (path := options.dropped) is not None:
                named: OutputFormat = "csv" if format_named_by(path) == "csv" else "jsonl"
                columns = (*_DROPPED_COLUMNS, "against") if options.against else _DROPPED_COLUMNS
                file = stack.enter_context(new_file(path, self._made_from))
                rows = RowWriter(None if path == "-" else named, columns, file)
                self.rows = stack.enter_context(rows)
            if writer:
                stack.enter_context(writer)
            # Reading the first records makes a wrong option or output fail before the work.
            reader.documents(allow_empty=bool(writer and writer.names_folder), may_sample=True)
            if not (reader.has_stdin or reader.has_pipe):
                self.copied.read_ahead()
            yield
            if writer:
                self._check_folder(writer)

    def _check_folder(self, writer: RecordWriter) -> None:
        """Do not let an output folder seem clean while it holds files that may not be."""
        options = self._options
        if options.against and writer.unread_files:
            if self._reader.on_error is None:
                raise SourceError(
                    f"{writer.unread_files[0]} could not be read, so it may hold matches of"
                    " --against. Nothing was written. Pass --skip-bad to leave such files out."
                )
            writer.copies_unread = False
        # These are not deleted, since one may be the only copy that an earlier run kept.
        if leftovers := writer.find_leftovers():
            message = (
                f"{options.output} already holds {format_count(len(leftovers), 'file')} that this"
                f" run leaves out, such as {leftovers[0]}."
            )
            # With an index, the folder may be meant to collect what each of many runs has kept.
            if options.against and options.location is None:
                advice = "Empty the folder, or name another."
                raise SourceError(f"{message} Nothing was written. {advice}")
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
            if match.identical or kept.text is None:
                start = excerpt(record.text, self._ignored)
                texts = [start, start if match.identical else None]
            else:
                texts = [*differing_excerpts(record.text, kept.text)]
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

    def summarize(self, reader: InputReader, writer: RecordWriter | None, is_dry_run: bool) -> None:
        """Say how many records were kept, what was compared, and which groups were the largest."""
        summary, reading = self._summary, reader.reading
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
