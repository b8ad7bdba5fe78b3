"""The `find` command."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import neardex
from neardex import LimitError
from neardex.cli.boilerplate import IgnoreCommonOption, check_sample, learn_boilerplate
from neardex.cli.copied_passages import list_copied_documents
from neardex.cli.errors import UsageError
from neardex.cli.options.common import (
    ForceOption,
    FormatOption,
    OutputFormat,
    SourcesArgument,
    flag,
    option,
    reject_combination,
    reject_index_as_source,
)
from neardex.cli.options.database import ResourceOptions
from neardex.cli.options.input import InputOptions
from neardex.cli.options.settings import MatchSettingsOptions
from neardex.cli.output import format_fields, open_row_writer, resolve_format
from neardex.cli.reader import InputReader
from neardex.cli.record_names import Record, RecordNames
from neardex.cli.short_texts import note_short_texts
from neardex.cli.terminal import show_progress, terminal
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex import Index
    from neardex.boilerplate.sample import TextSample

_TABLE_COLUMNS = ["group", "document", "text"]
_CSV_COLUMNS = ["group", "size", "id", "source", "text"]


def find(
    sources: SourcesArgument,
    *,
    report: Annotated[
        str | None, option("FILE", "Also write an HTML page that shows the texts side by side.")
    ] = None,
    exact: Annotated[
        bool, flag("--exact", "Use the exact similarity instead of an estimate.")
    ] = False,
    passages: Annotated[
        bool,
        flag(
            "--passages",
            "Look for copied passages instead, and list how much of each document is shared.",
        ),
    ] = False,
    ignore_common: IgnoreCommonOption = None,
    format: FormatOption = None,
    force: ForceOption = False,
    input_options: InputOptions,
    settings: MatchSettingsOptions,
    resources: ResourceOptions,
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
    from neardex.boilerplate.sample import TextSample

    reject_index_as_source(sources)
    reject_combination(passages=passages, exact=exact)
    reject_combination(passages=passages, threshold=settings.threshold is not None)
    reject_combination(passages=passages, partition_by=settings.partition_by)
    keywords = settings.load()
    if any(map(os.path.isdir, sources)):  # One odd file should not hide what the others hold.
        input_options = dataclasses.replace(input_options, skip_bad=True)
    reader = InputReader(
        sources,
        input_options.keeping(settings.partition_by),
        index_path=None,
        keep_metadata=bool(input_options.metadata_fields or settings.partition_by),
    )
    if report is not None:
        _check_report_path(report, force, [*reader.reading.paths, *settings.files])
    reading = reader.documents(may_sample=bool(ignore_common))
    if ignore_common:
        keywords = learn_boilerplate(reader, keywords, is_stream=False)

    checks_boilerplate = not passages and ignore_common is not False
    sample: TextSample[None] = TextSample()
    with (
        contextlib.closing(RecordNames(readable=report is not None)) as names,
        neardex.Index.temporary(
            store_text=exact or passages or report is not None,
            passages=passages,
            **keywords,
            **resources.resource_keywords(),
        ) as index,
    ):
        with reader.track("Reading"):
            documents = names.rename(reading, index.settings)
            if checks_boilerplate:
                documents = _sampling(documents, sample)
            count = index.add_many(documents, on_error=reader.on_error).added
        with show_progress("Finding groups"):
            groups = [] if passages else list(index.clusters(exact=exact))
            if groups and checks_boilerplate:
                check_sample(
                    sample.texts(), index.settings, can_learn=not ignore_common, exact=exact
                )
        if report is not None:
            _write_report(index, report, reader, exact=exact, passages=passages, overwrite=force)
        if passages:
            terminal.info(list_copied_documents(index, names, reader.describe_unread(), format))
        else:
            _print_groups(([names.record(name) for name in group] for group in groups), format)
            terminal.info(_summarize(groups, count))
        if fields := format_fields(reading.text_fields):
            terminal.info(f"Compared the text in {fields}.")
        if report is not None:
            terminal.info(f"Wrote {report}.")
        if not passages:
            note_short_texts(reading, index.settings, keywords)


def _check_report_path(path: str, force: bool, inputs: list[str]) -> None:
    from neardex.outputs import STDOUT_NAMES, check_output_path

    if path in STDOUT_NAMES:
        raise UsageError("--report needs a file, because the groups go to standard output.")
    check_output_path(path, overwrite=force, inputs=inputs)


def _sampling(documents: Iterable[Any], sample: "TextSample[None]") -> Iterator[Any]:
    """Pass the documents on, and offer each text to the sample."""
    for document in documents:
        with contextlib.suppress(LimitError):  # The index will refuse it too, and say where it is.
            sample.add(document[1], None)
        yield document


def _write_report(index: "Index", path: str, reader: InputReader, **keywords: Any) -> None:
    from neardex.report import write_report

    with show_progress("Writing report"):
        unread, sources = reader.describe_unread(), reader.reading.paths
        write_report(index, path, unread=unread, sources=sources, **keywords)


def _print_groups(groups: Iterable[list[Record]], format: OutputFormat | None) -> None:
    format = resolve_format(format)
    with open_row_writer(format, _TABLE_COLUMNS if format == "table" else _CSV_COLUMNS) as writer:
        for number, records in enumerate(groups, 1):
            if format == "jsonl":
                members = [record._asdict() for record in records]
                writer.write({"ids": [record.id for record in records], "members": members})
            elif format == "csv":
                for record in records:
                    writer.write({"group": number, "size": len(records), **record._asdict()})
            else:
                for record in records:
                    label = number if record is records[0] else None
                    writer.write(
                        {"group": label, "document": record.description, "text": record.text}
                    )


def _summarize(groups: list[list[str]], count: int) -> str:
    documents = format_count(count, "document")
    if not groups:
        return (
            f"Found no near-duplicates in {documents}. To look for passages that were copied from"
            " one into another, add --passages."
        )
    return (
        f"Found {format_count(len(groups), 'group')} of near-duplicates, holding"
        f" {sum(map(len, groups)):,} of the {documents}."
    )
