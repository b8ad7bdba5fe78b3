"""`find --passages`: listing how much of each document is also in the others."""

from collections import Counter
from collections.abc import Iterator
from itertools import tee
from typing import TYPE_CHECKING

from neardex.cli.options.common import OutputFormat
from neardex.cli.output import open_row_writer, resolve_format
from neardex.cli.record_names import RecordNames
from neardex.cli.terminal import terminal
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex import Index
    from neardex.report.status import CheckResult

_COLUMNS = {
    "table": ["document", "copied", "shared with"],
    "csv": ["id", "source", "copied", "shared_with"],
}
_UNCHECKED_SHOWN = 10


def list_copied_documents(index: "Index", names: RecordNames, format: OutputFormat | None) -> str:
    """Print a row for each document that shares a passage with another, and return a summary."""
    from neardex.report.findings import Status

    format = resolve_format(format)
    counts: Counter[Status] = Counter()
    with open_row_writer(format, _COLUMNS.get(format, ())) as writer:
        for name, result in _check_each(index):
            record = names.record(name)
            counts[result.status] += 1
            if result.status is Status.NOT_CHECKED and counts[result.status] <= _UNCHECKED_SHOWN:
                terminal.warn(f"Warning: Not checked: {record.description}: {result.note}")
            if result.status is not Status.MATCHED:
                continue
            others = [names.record(each.id).description for each in result.attribution.sources]
            if format == "table":
                shared = {"copied": f"{result.score:.0%}", "shared with": ", ".join(others)}
                writer.write({"document": record.description, **shared})
            else:
                writer.write({**record._asdict(), "copied": result.score, "shared_with": others})
    summary = (
        f"Found shared passages in {counts[Status.MATCHED]:,} of"
        f" {format_count(counts.total(), 'document')}."
    )
    if unchecked := counts[Status.NOT_CHECKED]:
        summary += f" {unchecked:,} could not be checked."
    return summary


def _check_each(index: "Index") -> Iterator[tuple[str, "CheckResult"]]:
    """Check each stored document against all the others, as the report does."""
    from neardex.report.attribution import SourceMatch
    from neardex.report.status import QueryChecker
    from neardex.text.encoding import encode

    checker = QueryChecker(index.settings, passages=True)
    documents, queries = tee((each.id, each.text or "") for each in index.documents())
    answers = index.find_passages_many(text for _, text in queries)
    for (name, text), found in zip(documents, answers, strict=True):
        others = [SourceMatch(m.id, m.coverage, m.spans, m.metadata) for m in found if m.id != name]
        yield name, checker.check(encode(text), others, found.capped, None)
