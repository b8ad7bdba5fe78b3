"""`find --passages`: listing how much of each document is also in the others."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from neardex.cli.options.common import OutputFormat
from neardex.cli.output import open_row_writer, resolve_format
from neardex.cli.record_names import RecordNames
from neardex.cli.terminal import terminal
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex import Index

_COLUMNS = {
    "table": ["document", "copied", "shared with"],
    "csv": ["id", "source", "copied", "shared_with", "note"],
}
_WARNINGS_SHOWN = 10


def list_copied_documents(
    index: "Index", names: RecordNames, unread: Iterable[object], format: OutputFormat | None
) -> str:
    """Print a row for each document that shares a passage with another, and return a summary.

    The summary counts the `unread` inputs too, as the report does.
    """
    from neardex.report.checking import ReportSearch, check_stored_documents
    from neardex.report.findings import Status, wholly_unread

    format = resolve_format(format)
    search = ReportSearch(threshold=0, where=None, exact=False, passages=True)
    counts = Counter(Status.NOT_CHECKED for _ in wholly_unread(unread))
    warnings = 0
    with open_row_writer(format, _COLUMNS.get(format, ())) as writer:
        for query, result, *_ in check_stored_documents(index, search):
            record = names.record(query.id)
            counts[result.status] += 1
            if result.note and warnings < _WARNINGS_SHOWN:
                warnings += 1
                extent = "Not" if result.status is Status.NOT_CHECKED else "Partly"
                terminal.warn(f"Warning: {extent} checked: {record.description}: {result.note}")
            if result.status is not Status.MATCHED:
                continue
            others = [names.record(each.id).description for each in result.attribution.sources]
            if format == "table":
                copied = f"{result.score:.0%}{' (partly checked)' if result.note else ''}"
                shared = {"copied": copied, "shared with": ", ".join(others)}
                writer.write({"document": record.description, **shared})
            else:
                found = {"copied": result.score, "shared_with": others, "note": result.note}
                writer.write({**record._asdict(), **found})
    summary = (
        f"Found shared passages in {counts[Status.MATCHED]:,} of"
        f" {format_count(counts.total(), 'document')}."
    )
    if unchecked := counts[Status.NOT_CHECKED]:
        summary += f" {unchecked:,} could not be checked."
    if partly_checked := counts[Status.PARTLY_CHECKED]:
        summary += f" {partly_checked:,} had none, but could be checked only in part."
    return summary
