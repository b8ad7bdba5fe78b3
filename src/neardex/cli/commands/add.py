"""The `add` command."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from neardex import SourceError
from neardex.cli.boilerplate import IgnoreCommonOption, open_ignoring_common, warn_of_templates
from neardex.cli.errors import UsageError
from neardex.cli.groups import GroupPrinter
from neardex.cli.options.common import (
    FormatOption,
    IndexArgument,
    MeasureOption,
    SchedulerOption,
    SourcesArgument,
    flag,
    reject_combination,
)
from neardex.cli.options.database import CreateOptions, sqlite_path
from neardex.cli.options.input import InputOptions
from neardex.cli.options.settings import IndexSettingsOptions, settings_needed
from neardex.cli.reader import InputReader
from neardex.cli.short_texts import note_short_texts
from neardex.cli.terminal import terminal
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex import Counts, Index
    from neardex.sources import Reading


def add(
    location: IndexArgument,
    sources: SourcesArgument,
    *,
    replace: Annotated[
        bool,
        flag(
            "--replace",
            "Update documents whose text or metadata has changed, instead of stopping with an"
            " error.",
        ),
    ] = False,
    remove_missing: Annotated[
        bool,
        flag("--remove-missing", "Remove documents whose files are no longer in these folders."),
    ] = False,
    if_new: Annotated[
        bool, flag("--if-new", "Skip near-duplicates of stored documents, and list them.")
    ] = False,
    group: Annotated[
        bool,
        flag(
            "--group",
            "Store each document in the group of its best match, or in a new one, and print its"
            " group.",
        ),
    ] = False,
    exact: Annotated[
        bool,
        flag(
            "--exact",
            "With --if-new or --group, use the exact similarity instead of an estimate. A new index"
            " will store its texts.",
        ),
    ] = False,
    measure: MeasureOption = "jaccard",
    ignore_common: IgnoreCommonOption = None,
    force: Annotated[
        bool,
        flag(
            "--force",
            "Go on even if most of a folder's files are missing, or are already stored under other"
            " paths.",
        ),
    ] = False,
    format: FormatOption = None,
    input_options: InputOptions,
    settings: IndexSettingsOptions,
    database: CreateOptions,
    scheduler: SchedulerOption = None,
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
    if exact and not compares:
        raise UsageError(
            "--exact can only be used with --if-new or --group. To allow exact queries, use"
            " --store-text."
        )
    if measure != "jaccard" and not compares:
        raise UsageError(
            "--measure can only be used with --if-new or --group. To allow it in queries, use"
            " --passages."
        )
    if remove_missing and not any(map(os.path.isdir, sources)):
        raise UsageError(
            "--remove-missing only works on folders, and no SOURCE is a folder."
            " To remove other documents, use `neardex remove` or `neardex prune`."
        )
    keywords = settings_needed(exact, measure) | settings.load()
    if input_options.metadata_fields:
        stored = database.stored_settings(location)
        input_options = input_options.keeping((stored or settings).partition_by)
    reader = InputReader(sources, input_options, sqlite_path(location), interactive=group)
    printer = GroupPrinter(reader, format) if group else None
    try:
        documents = reader.documents(
            allow_empty=remove_missing, may_sample=ignore_common or compares
        )
    except SourceError as error:
        error.committed = 0  # The message will say that nothing was added.
        raise

    counts: Counter[str] = Counter()
    if ignore_common:
        index = open_ignoring_common(
            database, location, reader, keywords, is_stream=reader.has_pipe
        )
    else:
        index = database.open(location, reader.reading.paths, **keywords)
    with index:
        if group and ignore_common is None and not reader.has_pipe:
            warn_of_templates(reader.sample(is_stream=False), index.settings)
        with _explain_interrupt(index), reader.track("Adding"):
            # Remove first, or --if-new would drop a renamed file as a copy of its old entry.
            if remove_missing:
                counts["removed"] = index.remove_many(reader.reading.gone(index, force=force))
            elif not (force or if_new):
                _reject_moved_files(reader.reading, index)
            if if_new:
                from neardex.cli.dedup import add_new

                options: dict[str, Any] = {"measure": measure, "exact": exact, "replace": replace}
                counts += add_new(index, reader, format, ignore_common is not False, **options)
            elif printer:
                counts += printer.assign_and_print(
                    index,
                    measure=measure,
                    exact=exact,
                    replace=replace,
                    on_error=reader.on_error,
                )
            else:
                counts.update(_add_all(index, documents, reader, replace, scheduler)._asdict())
        terminal.info(f"{_summarize(counts)} The index holds {len(index):,}.")
        if counts["added"] or counts["replaced"]:
            _name_metadata_fields(reader.reading)
        note_short_texts(reader.reading, index.settings, keywords)


def _reject_moved_files(reading: "Reading", index: "Index") -> None:
    if moved := reading.moved(index):
        raise SourceError(
            f"{len(moved):,} of these files are already stored under paths that no longer exist,"
            f" such as {moved[0]}, so their folder or the index has been moved. Nothing was added."
            " To replace the old entries, add the folder with --remove-missing. To store the files"
            " a second time, pass --force."
        )


def _add_all(
    index: "Index",
    documents: "Reading",
    reader: InputReader,
    replace: bool,
    scheduler: str | None,
) -> "Counts":
    if scheduler is None:
        return index.add_many(documents, replace=replace, on_error=reader.on_error)
    from neardex import dask

    with dask.connect(scheduler) as client:
        return dask.add(index, documents, client=client, replace=replace, on_error=reader.on_error)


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
