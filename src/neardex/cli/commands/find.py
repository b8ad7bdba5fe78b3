"""The `find` command."""

import contextlib
import dataclasses
import os
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import neardex
from neardex.cli import options
from neardex.cli.errors import UsageError
from neardex.cli.options import OutputFormat, flag, option, reject_combination
from neardex.cli.output import RowWriter, excerpt, format_fields, ignored_passages, resolve_format
from neardex.cli.reader import InputReader, warn_of_templates
from neardex.cli.terminal import escape_controls, show_progress, terminal
from neardex.ingest.disk_list import DiskList
from neardex.outputs import DATABASE_SUFFIXES, STDOUT_NAMES, check_output_path
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex.sources import Reading

_MAX_NAME_LENGTH = 400
_RECORDS_PER_WRITE = 1024
_WARNINGS_SHOWN = 10


def find(
    sources: list[str] = options.SOURCES,
    *,
    report: str | None = option(
        "FILE", "Also write an HTML page that shows the texts side by side."
    ),
    exact: bool = options.EXACT,
    passages: bool = flag(
        "--passages",
        "Look for copied passages instead, and list how much of each document is shared.",
    ),
    ignore_common: bool | None = options.IGNORE_COMMON,
    format: OutputFormat | None = options.FORMAT,
    force: bool = options.FORCE,
    input_options: options.InputOptions,
    settings: options.MatchSettingsOptions,
    resources: options.ResourceOptions,
) -> None:
    """List the groups of near-duplicates in files or folders.

    It needs no index and changes nothing, and the files may be of different formats. Two documents
    are in the same group if a chain of similar pairs connects them.

    Examples:
        neardex find Documents/
        neardex find Documents/ --report duplicates.html
        neardex find essays/ sources/ --passages --report essays.html
        neardex find products.csv --text-field title --unit char
    """
    for source in sources:
        if source.lower().endswith(DATABASE_SUFFIXES) and os.path.isfile(source):
            raise neardex.SourceError(
                f"{source} is named like a database, and `find` reads only documents. If it is an"
                f" index, run `neardex clusters {shlex.quote(source)}`."
            )
    reject_combination(passages=passages, exact=exact)
    reject_combination(passages=passages, threshold=settings.threshold is not None)
    reject_combination(passages=passages, partition_by=settings.partition_by)
    if report in STDOUT_NAMES:
        raise UsageError("--report needs a file, because the groups go to standard output.")
    keywords = settings.load()
    if any(map(os.path.isdir, sources)):  # One odd file should not hide what the others hold.
        input_options = dataclasses.replace(input_options, skip_bad=True)
    keep_metadata = bool(input_options.metadata_fields or settings.partition_by)
    input_options = input_options.keeping(settings.partition_by)
    reader = InputReader(sources, input_options, keep_metadata=keep_metadata)
    if report is not None:
        check_output_path(report, overwrite=force, inputs=[*reader.reading.paths, *settings.files])
    reading = reader.documents(may_sample=True)
    chosen = neardex.Settings.from_options(keywords)
    if ignore_common:
        chosen = reader.ignore_boilerplate(chosen)
    sample = reader.sample() if ignore_common is None and not passages else []

    stored = {"store_text": exact or passages or report is not None, "passages": passages}
    index_keywords: dict[str, Any] = chosen.as_dict() | stored | resources.resource_keywords()
    with (
        contextlib.closing(_Records(sources, for_report=report is not None)) as records,
        neardex.Index.temporary(**index_keywords) as index,
    ):
        with reader.track("Reading"):
            documents = records.rename(reading, index.settings)
            count = index.add_many(documents, on_error=reader.on_error).added
        with show_progress("Finding groups"):
            groups = [] if passages else list(index.clusters(exact=exact))
        if groups and sample:
            warn_of_templates(sample, index.settings)
        if report is not None:
            from neardex.report import write_report

            unread = map(records.remove_folder_from_unread, reader.describe_unread())
            kind: dict[str, Any] = {"exact": exact, "passages": passages, "overwrite": force}
            with show_progress("Writing report"):
                write_report(index, report, unread=unread, sources=reading.paths, **kind)
        if passages:
            _print_copied_shares(index, records, reader.describe_unread(), resolve_format(format))
        else:
            _print_groups(groups, records, count, resolve_format(format))
            reader.note_short_texts(index.settings, keywords)
    if fields := format_fields(reading.text_fields):
        terminal.info(f"Compared the text in {fields}.")
    if report is not None:
        terminal.info(f"Wrote {report}.")


class _Record(NamedTuple):
    """What is shown of a record: its id, its file with any line or row, and its first words."""

    id: str
    source: str
    text: str

    @property
    def description(self) -> str:
        """The source, after the id unless that was only made from the source."""
        from neardex.sources.reruns import AFTER_NAME

        is_made_up = self.id == self.source or AFTER_NAME.search(self.id)
        return self.source if is_made_up else f"{self.id} ({self.source})"


class _Records:
    """Gives each record a distinct name to be indexed under, since ids may repeat.

    The name is the record's position, unless a report will show it. It is then the record's id, or
    its description if it has no id of its own or an earlier record has the same. Other people
    will read the report, so an absolute path is cut to start at the name of its source.

    The records wait in a temporary file, so that they take little memory. Call `close` afterwards.
    """

    def __init__(self, sources: list[str], *, for_report: bool) -> None:
        self._records = DiskList[tuple[str, str, str]]()
        self._positions: dict[str, int] | None = {} if for_report else None
        self.close = self._records.close
        paths = {path.rstrip(os.sep) for path in sources if os.path.isabs(path)}
        folders = [os.path.dirname(path) for path in paths]
        if len({os.path.basename(path) for path in paths}) < len(paths):
            folders = [os.path.commonpath(folders)]  # More is needed to tell the sources apart.
        self._folders = sorted((os.path.join(each, "") for each in folders), key=len, reverse=True)

    def __getitem__(self, name: object) -> _Record:
        position = int(str(name)) if self._positions is None else self._positions[str(name)]
        return _Record(*self._records[position])

    def rename(
        self, reading: "Reading", settings: "neardex.Settings"
    ) -> Iterator[tuple[str, Any, Any]]:
        """Yield the documents under their names."""
        ignored, unwritten = ignored_passages(settings), []
        for position, (id, text, metadata) in enumerate(reading):
            place = reading.place(position)
            assert place is not None
            unwritten.append((id if place.unit else place.file, str(place), excerpt(text, ignored)))
            yield self._new_name(position, *unwritten[-1]), text, metadata
            if len(unwritten) == _RECORDS_PER_WRITE:
                self._records.extend(unwritten)
                unwritten.clear()
        self._records.extend(unwritten)

    def remove_folder_from_unread(self, unread: object) -> object:
        """Cut the path with which the description of an unread input starts."""
        from neardex.sources import Unread

        if isinstance(unread, Unread):
            return unread._replace(file=self._remove_folder(unread.file))
        return self._remove_folder(str(unread))

    def _remove_folder(self, path: str) -> str:
        return path.removeprefix(next(filter(path.startswith, self._folders), ""))

    def _new_name(self, position: int, id: str, source: str, text: str) -> str:
        if self._positions is None:
            return str(position)
        short = self._remove_folder(source)
        name = _Record(short if id == source else id, short, text).description
        if name != short and id not in self._positions:
            name = id
        # An index limits the length of an id, and refuses some of the characters in paths.
        name = escape_controls(name)[-_MAX_NAME_LENGTH:]
        while self._positions.setdefault(name, position) != position:
            name += f" [{position + 1}]"
        return name


def _print_groups(
    groups: list[list[str]], records: _Records, count: int, format: OutputFormat
) -> None:
    """Print the groups, and a summary that says how many of the `count` documents they hold."""
    columns = ["document"] if format == "table" else ["size", "id", "source"]
    with RowWriter(format, ["group", *columns, "text"]) as writer:
        for number, group in enumerate(groups, 1):
            members = [records[name] for name in group]
            if format == "jsonl":
                ids = [each.id for each in members]
                writer.write({"ids": ids, "members": [each._asdict() for each in members]})
                continue
            for each in members:
                label = number if format == "csv" or each is members[0] else None
                row = {"group": label, "size": len(group), "document": each.description}
                writer.write(row | each._asdict())
    documents = format_count(count, "document")
    terminal.info(
        f"Found {format_count(len(groups), 'group')} of near-duplicates, holding"
        f" {sum(map(len, groups)):,} of the {documents}."
        if groups
        else f"Found no near-duplicates in {documents}. To look for passages that were copied from"
        " one into another, add --passages."
    )


def _print_copied_shares(
    index: "neardex.Index", records: _Records, unread: Iterable[object], format: OutputFormat
) -> None:
    """Print each document that shares a passage, and a summary that counts `unread` inputs too."""
    from neardex.report.checking import Search, Status, check_documents, unread_documents

    counts, warnings = Counter(each.status for each in unread_documents(unread)), 0
    table_columns = ["document", "copied", "shared with"]
    csv_columns = ["id", "source", "copied", "shared_with", "note"]
    with RowWriter(format, table_columns if format == "table" else csv_columns) as writer:
        for result in check_documents(index, Search()):
            record, note = records[result.id], result.note
            counts[result.status] += 1
            if note and (warnings := warnings + 1) <= _WARNINGS_SHOWN:
                extent = "Not" if result.status is Status.NOT_CHECKED else "Partly"
                terminal.warn(f"Warning: {extent} checked: {record.description}: {note}")
            others = [records[each.id].description for each in result.sources]
            if others and format == "table":
                copied = f"{result.score:.0%}{' (partly checked)' if note else ''}"
                cells = record.description, copied, ", ".join(others)
                writer.write(dict(zip(table_columns, cells, strict=True)))
            elif others:
                found = {"copied": result.score, "shared_with": others, "note": note}
                writer.write(record._asdict() | found)
    documents = format_count(counts.total(), "document")
    summary = f"Found shared passages in {counts[Status.MATCHED]:,} of {documents}."
    if unchecked := counts[Status.NOT_CHECKED]:
        summary += f" {unchecked:,} could not be checked."
    if partly_checked := counts[Status.PARTLY_CHECKED]:
        summary += f" {partly_checked:,} had none, but could be checked only in part."
    terminal.info(summary)
