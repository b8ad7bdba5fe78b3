"""The `add` command."""

import contextlib
import heapq
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import neardex
from neardex import SourceError
from neardex.cli import options
from neardex.cli.errors import UsageError
from neardex.cli.options import OutputFormat, flag, reject_combination
from neardex.cli.output import OutputRow, RowWriter
from neardex.cli.reader import InputReader, warn_of_templates
from neardex.cli.terminal import terminal
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex import Counts, Index
    from neardex.ingest.stream import InputHistory, StreamItem
    from neardex.sources import Reading

_GROUP_COLUMNS = ("id", "group", "is_new", "match", "similarity")


def add(
    location: str = options.INDEX,
    sources: list[str] = options.SOURCES,
    *,
    replace: bool = flag(
        "--replace",
        "Update documents whose text or metadata has changed, instead of stopping with an error.",
    ),
    remove_missing: bool = flag(
        "--remove-missing", "Remove documents whose files are no longer in these folders."
    ),
    if_new: bool = flag("--if-new", "Skip near-duplicates of stored documents, and list them."),
    group: bool = flag(
        "--group",
        "Store each document in the group of its best match, or in a new one, and print its group.",
    ),
    exact: bool = flag(
        "--exact",
        "With --if-new or --group, use the exact similarity instead of an estimate. A new index"
        " will store its texts.",
    ),
    measure: options.Measure = options.MEASURE,
    ignore_common: bool | None = options.IGNORE_COMMON,
    force: bool = flag(
        "--force",
        "Go on even if most of a folder's files are missing, or are already stored under other"
        " paths.",
    ),
    format: OutputFormat | None = options.FORMAT,
    input_options: options.InputOptions,
    settings: options.IndexSettingsOptions,
    database: options.CreateOptions,
    scheduler: str | None = options.SCHEDULER,
) -> None:
    """Add documents to an index, creating it if necessary.

    Documents are saved as they are read. If the command is interrupted, run it again to add the
    rest. Settings are stored when the index is created; use 'neardex rebuild' to change them.

    Examples:
        neardex add news.db articles.jsonl
        neardex add news.db feed.csv --text-field title --text-field body --id-field url
        neardex add essays.db essays/ --replace --remove-missing
        tail -f feed.jsonl | neardex add news.db - --if-new
        neardex add stories.db articles.jsonl --group
    """
    reject_combination(if_new=if_new, group=group, scheduler=scheduler)
    compares = if_new or group
    for name, is_given, setting in [
        ("--exact", exact, "--store-text"),
        ("--measure", measure != "jaccard", "--passages"),
    ]:
        if is_given and not compares:
            raise UsageError(
                f"{name} can only be used with --if-new or --group. To allow it in queries, use"
                f" {setting}."
            )
    if remove_missing and not any(map(os.path.isdir, sources)):
        raise UsageError(
            "--remove-missing only works on folders, and no SOURCE is a folder."
            " To remove other documents, use `neardex remove` or `neardex prune`."
        )
    keywords = options.settings_needed(exact, measure) | settings.load()
    if input_options.metadata_fields:
        stored = database.stored_settings(location)
        input_options = input_options.keeping((stored or settings).partition_by)
    path = options.sqlite_path(location)
    reader = InputReader(sources, input_options, path, may_stream=True, interactive=group)
    printer = _GroupPrinter(reader, format) if group else None
    try:
        reader.documents(allow_empty=remove_missing, may_sample=ignore_common or compares)
    except SourceError as error:
        error.committed = 0  # The message will say that nothing was added.
        raise

    counts: Counter[str] = Counter()
    with reader.open_index(database, location, keywords, ignore_common) as index:
        if group and ignore_common is None and not reader.has_pipe:
            warn_of_templates(reader.sample(), index.settings)
        with _explain_interrupt(index), reader.track("Adding"):
            # Remove first, or --if-new would drop a renamed file as a copy of its old entry.
            if remove_missing:
                counts["removed"] = index.remove_many(reader.reading.gone(index, force=force))
            elif not (force or if_new):
                _reject_moved_files(reader.reading, index)
            if if_new:
                from neardex.cli.dedup import add_new

                counts += add_new(index, reader, format, ignore_common, replace, measure, exact)
            elif printer:
                counts += printer.assign_and_print(index, replace, measure, exact)
            else:
                counts.update(_add_all(index, reader, replace, scheduler)._asdict())
        terminal.info(f"{_summarize(counts)} The index holds {len(index):,}.")
        if counts["added"] or counts["replaced"]:
            _name_metadata_fields(reader.reading)
        reader.note_short_texts(index.settings, keywords)


def _reject_moved_files(reading: "Reading", index: "Index") -> None:
    if moved := reading.moved(index):
        raise SourceError(
            f"{len(moved):,} of these files are already stored under paths that no longer exist,"
            f" such as {moved[0]}, so their folder or the index has been moved. Nothing was added."
            " To replace the old entries, add the folder with --remove-missing. To store the files"
            " a second time, pass --force."
        )


def _add_all(index: "Index", reader: InputReader, replace: bool, scheduler: str | None) -> "Counts":
    documents = reader.reading
    if scheduler is None:
        return index.add_many(documents, replace=replace, on_error=reader.on_error)
    from neardex import dask

    with dask.connect(scheduler) as client:
        return dask.add(index, documents, client=client, replace=replace, on_error=reader.on_error)


class _GroupPrinter:
    """Prints a row for each record, in the order of the input. Create it before reading any.

    In JSON Lines, a record that is skipped gets a row too, since a program may be waiting for it.
    """

    def __init__(self, reader: InputReader, format: OutputFormat | None) -> None:
        self._reader, self._writer = reader, RowWriter(format, _GROUP_COLUMNS)
        self._next_position, self._arrivals = 0, itertools.count()
        # A batch's errors come after its answers, so rows wait in this heap for those before them.
        self._waiting: list[tuple[int, bool, int, OutputRow]] = []
        reader.on_skip = self._add_skipped

    def assign_and_print(
        self, index: "Index", replace: bool, measure: options.Measure, exact: bool
    ) -> Counter[str]:
        """Store each record in a group, print its row once it is committed, and count outcomes."""
        from neardex.index import bulk_write
        from neardex.ingest.stream import RecordSource
        from neardex.ops.assign import Assigner
        from neardex.search.criteria import best_match

        criteria = best_match(None, None, measure=measure, exact=exact)
        policy, counts = Assigner(criteria=criteria, replace=replace), Counter[str]()
        write = bulk_write(index, policy, self._reader.on_error)
        with self._writer:
            answers = write.run(write.collect(RecordSource(self._records), index.input_history))
            for position, id, outcome, (group, is_new, match) in answers:
                counts[outcome] += 1
                counts["groups"] += is_new
                values = id, group, is_new, match and match.id, match and match.similarity
                self._add(position, dict(zip(_GROUP_COLUMNS, values, strict=True)))
        return counts

    def _records(self, history: "InputHistory | None") -> Iterator["StreamItem[Any]"]:
        for item in self._reader.reading.batches(history):
            yield item
            if item is neardex.FLUSH:  # All before it are answered, and the next may never come.
                self._writer.flush()

    def _add_skipped(self, message: str, position: int | None) -> None:
        self._add(position, dict.fromkeys(_GROUP_COLUMNS) | {"is_new": False, "error": message})

    def _add(self, position: int | None, row: OutputRow) -> None:
        # A record that could not be read has no position. It goes before the next one that has.
        turn = (self._reader.reading.count, False) if position is None else (position, True)
        heapq.heappush(self._waiting, (*turn, next(self._arrivals), row))
        while self._waiting and self._waiting[0][0] <= self._next_position:
            _, has_position, _, row = heapq.heappop(self._waiting)
            self._next_position += has_position
            if "error" not in row:
                self._writer.write(row)
            elif self._writer.format == "jsonl":
                self._writer.write(row)
                self._writer.flush()


@contextlib.contextmanager
def _explain_interrupt(index: "Index") -> Iterator[None]:
    """If the block is interrupted, add a note on what was saved and how to continue."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(
            f"The index is intact and holds {format_count(len(index), 'document')}."
            " Run the same command again to add the rest."
        )
        raise


def _name_metadata_fields(reading: "Reading") -> None:
    """Say which fields went into the index, since some may be private."""
    from neardex.sources.errors import format_names
    from neardex.sources.files import READER_KEYS

    if names := [f'"{name}"' for name in reading.metadata_fields if name not in READER_KEYS]:
        terminal.info(
            f"Stored as metadata: {format_names(names)}. Choose the fields with --metadata-field."
        )


def _summarize(counts: Counter[str]) -> str:
    parts = [f"Added {format_count(counts['added'], 'document')}"]
    for outcome in ("replaced", "unchanged", "dropped", "removed"):
        if counts[outcome]:
            parts.append(f"{counts[outcome]:,} {outcome}")
    if counts["groups"]:
        parts.append(format_count(counts["groups"], "new group"))
    return ", ".join(parts) + "."
