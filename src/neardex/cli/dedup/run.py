"""One run of `dedup`, from its options to its summary."""

import dataclasses
import os
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import neardex
from neardex import Index, Settings, SourceError, Verdict
from neardex.boilerplate.quote import quote_passage
from neardex.cli.boilerplate import BoilerplateGuard, learn_boilerplate, open_ignoring_common
from neardex.cli.dedup.against import Against, open_against
from neardex.cli.dedup.dry_run import dry_run_location, rolled_back
from neardex.cli.dedup.labels import label_documents
from neardex.cli.dedup.outputs import DedupOutputs
from neardex.cli.dedup.second_pass import SecondPass
from neardex.cli.dedup.stream import dedup_pipe
from neardex.cli.dedup.summary import summarize
from neardex.cli.errors import UsageError
from neardex.cli.excerpts import ignored_passages
from neardex.cli.options.database import CreateOptions, sqlite_path
from neardex.cli.options.dedup import DedupCommandOptions
from neardex.cli.options.input import InputOptions
from neardex.cli.options.settings import IndexSettingsOptions, settings_needed
from neardex.cli.reader import InputReader
from neardex.cli.short_texts import note_short_texts
from neardex.cli.terminal import terminal
from neardex.cli.verdicts import VerdictLog
from neardex.keep import KEEP_VALUE, KeepRule
from neardex.outputs import file_identity
from neardex.plurals import format_count
from neardex.settings import BAND_SETTINGS
from neardex.sources import Reading
from neardex.text.encoding import Text
from neardex.tuning.quoted import find_quoted_passages


def run_dedup(
    sources: list[str],
    options: DedupCommandOptions,
    input_options: InputOptions,
    settings: IndexSettingsOptions,
    database: CreateOptions,
) -> None:
    """Deduplicate the sources, write the outputs, and print the summary."""
    location, keep_field = options.location, KeepRule.parse(options.keep).field
    keywords = settings.load()
    if options.dry_run:
        database = dataclasses.replace(database, journal=None)  # The file would remember it.
    index_path = None if location is None else sqlite_path(location)
    partition_key = settings.partition_by
    if location is not None and (input_options.metadata_fields or options.against):
        partition_key = partition_key or database.stored_partition_key(location)
    with open_against(options, input_options, database, sources, partition_key) as against:
        if against and against.settings:
            partition_key = partition_key or against.settings.partition_by
        reader = InputReader(
            sources,
            input_options.keeping(partition_key),
            index_path,
            keep_metadata=location is not None or bool(partition_key),
            extra_field=keep_field,
            # An index must get the same metadata as from `add`, or the records would seem changed.
            extra_key=None if location is None else KEEP_VALUE,
        )
        other_inputs = [*settings.files, *(against.paths if against else ())]
        outputs = DedupOutputs(options, reader.reading.paths, other_inputs, index_path)
        _Run(options, reader, outputs, against, database, keywords).execute()


class _Run:
    """Has the library decide about each record, and passes the verdicts to the outputs."""

    def __init__(
        self,
        options: DedupCommandOptions,
        reader: InputReader,
        outputs: DedupOutputs,
        against: Against | None,
        database: CreateOptions,
        keywords: dict[str, Any],
    ) -> None:
        self._options, self._reader, self._outputs = options, reader, outputs
        self._against, self._database, self._keywords = against, database, keywords
        if against:
            _check_separate(reader.reading, against)
        reader.reading.skips_partial_files = True
        decides_at_end = options.keep != "first" or options.scheduler is not None
        self._second_pass = SecondPass(reader.reading) if decides_at_end else None
        self._reading = self._second_pass.reading if self._second_pass else reader.reading
        outputs.copy_from(self._reading)
        self._log = VerdictLog(self._reading)
        self._log.describe_against = against.describe_match if against else None
        self._is_stream = reader.has_pipe and outputs.is_device and not decides_at_end
        self._can_stop = outputs.can_be_discarded and not self._is_stream
        self._criteria: dict[str, Any] = {"measure": options.measure, "exact": options.exact}
        self._services = ExitStack()

    def execute(self) -> None:
        options, reader, log = self._options, self._reader, self._log
        has_run_name = options.location is not None and not self._is_stream
        run_name = reader.reading.digest() if has_run_name else None
        holds_stdout = self._can_stop and options.ignore_common is not False
        # The outputs are completed first, and only then is the index's transaction committed. So a
        # record counts as seen only once an output holds it.
        with (
            reader.track("Deduplicating"),
            self._services,
            self._outputs.open(holds_stdout=holds_stdout) as log.dropped_writer,
        ):
            self._start_reading()
            if options.location is None:
                settings = self._dedup_without_index()
            else:
                settings = self._dedup_with_index(self._open_index(options.location), run_name)
            log.check_boilerplate()
            self._check_unread_files()
            self._check_leftovers()
        summarize(log, self._reading, self._outputs, self._against)
        note_short_texts(self._reading, settings, self._keywords)

    def _start_reading(self) -> None:
        """Read the first documents, so that a wrong option or output fails before the real work."""
        writer, reader = self._outputs.writer, self._reader
        reader.documents(
            allow_empty=writer is not None and writer.names_folder,
            may_sample=bool(self._options.ignore_common),
        )
        if self._second_pass and not reader.has_stdin and not reader.has_pipe:
            self._reading.read_ahead()

    def _dedup_without_index(self) -> Settings:
        options, against = self._options, self._against
        stored = against.settings if against else None
        if options.ignore_common and stored:
            terminal.warn(
                "--ignore-common learns nothing, since the --against index sets what to ignore."
            )
        elif options.ignore_common:
            self._keywords = learn_boilerplate(
                self._reader, self._keywords, is_stream=self._is_stream, choose=self._unquoted
            )
        inherited = stored.as_dict() if stored else {}
        inherited = {name: value for name, value in inherited.items() if name not in BAND_SETTINGS}
        settings = Settings.from_options(inherited | self._keywords)
        self._prepare_log(settings, is_first_run=stored is None)
        documents = label_documents(
            self._reader.reading,
            settings,
            with_excerpts=options.dropped is not None,
            field=KeepRule.parse(options.keep).field,
        )
        keywords: dict[str, Any] = self._keywords | {"on_error": self._reader.on_error}
        if options.scheduler is None:
            keywords |= self._criteria | self._database.resource_keywords()
            keywords |= {"keep": options.keep, "against_only": options.against_only}
            self._write(neardex.dedup(documents, against=self._open_against(settings), **keywords))
        else:
            from neardex import dask

            client = self._services.enter_context(dask.connect(options.scheduler))
            self._write(
                dask.dedup_stream(documents, client=client, exact=options.exact, **keywords)
            )
        return settings

    def _open_index(self, location: str) -> Index:
        options, database, reader = self._options, self._database, self._reader
        self._keywords = keywords = settings_needed(options.exact, options.measure) | self._keywords
        if options.dry_run:
            location = self._services.enter_context(dry_run_location(database, location))
        if options.ignore_common:
            index = open_ignoring_common(
                database,
                location,
                reader,
                keywords,
                is_stream=self._is_stream,
                choose=self._unquoted,
            )
        else:
            index = database.open(location, reader.reading.paths, **keywords)
        return self._services.enter_context(index)

    def _dedup_with_index(self, index: Index, run_name: str | None) -> Settings:
        options, reader, settings = self._options, self._reader, index.settings
        self._log.index = index
        self._log.matches_may_come_later = options.keep != "first"
        self._prepare_log(settings, is_first_run=not len(index))
        keywords: dict[str, Any] = self._criteria | {
            "replace": options.replace,
            "against": self._open_against(settings),
        }
        if self._is_stream:
            dedup_pipe(index, reader.reading, self._write, reader.on_error, **keywords)
        else:
            self._services.enter_context(
                rolled_back(index) if options.dry_run else index.transaction()
            )
            keywords |= {"keep": options.keep, "run": run_name, "on_error": reader.on_error}
            self._write(index.dedup(reader.reading, **keywords))
        return settings

    def _unquoted(self, passages: list[Text], settings: Settings) -> list[Text]:
        """Leave out the passages that are records of `--against`, since those are the leaks."""
        if self._against is None:
            return passages
        quoted = find_quoted_passages(passages, self._against.texts(), settings)
        for passage in quoted:
            terminal.warn(
                f"Not ignoring {quote_passage(passage)}, which is most of a record of --against."
            )
        self._log.guards_against_matches = not quoted
        return [passage for passage in passages if passage not in quoted]

    def _open_against(self, settings: Settings) -> Index | None:
        if self._against is None:
            return None
        return self._services.enter_context(self._against.open_index(settings))

    def _prepare_log(self, settings: Settings, *, is_first_run: bool) -> None:
        self._log.ignored = ignored_passages(settings)
        if self._options.ignore_common is not False:
            can_learn = is_first_run and not self._options.ignore_common
            self._log.guard = BoilerplateGuard(
                settings, can_stop=self._can_stop, can_learn=can_learn
            )

    def _write(self, verdicts: Iterable[Verdict]) -> None:
        if self._second_pass:
            verdicts = self._second_pass.follow(verdicts)
        self._outputs.write(self._log.keep_flags(verdicts))

    def _check_unread_files(self) -> None:
        """With `--against`, a folder must not get a copy of a file that was never compared."""
        writer = self._outputs.writer
        if not (self._against and writer and writer.unread_files):
            return
        if self._reader.on_error is None:
            raise SourceError(
                f"{writer.unread_files[0]} could not be read, so it may hold matches of --against."
                " Nothing was written. Pass --skip-bad to leave such files out."
            )
        writer.copies_unread = False

    def _check_leftovers(self) -> None:
        """Do not let an output folder seem clean while it holds files that this run dropped.

        They are not deleted, since one may be the only copy that an earlier run kept.
        """
        writer = self._outputs.writer
        if not (writer and (leftovers := writer.find_leftovers())):
            return
        message = (
            f"{self._outputs.output} already holds {format_count(len(leftovers), 'file')} that this"
            f" run leaves out, such as {leftovers[0]}."
        )
        # With an index, the folder may be meant to collect what each of many runs has kept.
        if self._against and self._options.location is None:
            raise SourceError(f"{message} Nothing was written. Empty the folder, or name another.")
        terminal.warn(f"Warning: {message} Nothing is deleted from the folder.")


def _check_separate(reading: Reading, against: Against) -> None:
    identities = set(map(file_identity, against.paths))
    for path in filter(os.path.isfile, reading.paths):
        if file_identity(path) in identities:
            raise UsageError(
                f"{path} is both a SOURCE and in --against, so all of it would be dropped. Name the"
                " other sources one by one."
            )
