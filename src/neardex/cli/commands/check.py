"""The `check` command."""

from collections.abc import Iterator
from typing import Annotated

import typer

from neardex.cli.errors import ExitStatus
from neardex.cli.formatting import escape_controls
from neardex.cli.options.common import FormatOption, IndexArgument, flag
from neardex.cli.options.database import OpenOptions
from neardex.cli.output import print_record
from neardex.cli.progress import show_progress
from neardex.cli.terminal import terminal
from neardex.plurals import format_count


def check(
    location: IndexArgument,
    *,
    repair: Annotated[
        bool,
        flag(
            "--repair",
            "Recreate damaged search data (the bands) from the documents' stored signatures.",
        ),
    ] = False,
    format: FormatOption = None,
    database: OpenOptions,
) -> None:
    """Check an index for damage.

    This reads the whole database, verifies its checksums, and checks that the search data agrees
    with the stored documents. The exit status is 1 if there is a problem.

    Examples:
        neardex check news.db
        neardex check news.db --repair
    """
    with (
        database.open(location, create=False, read_only=not repair) as index,
        show_progress("Checking"),
    ):
        report = index.check(repair=repair)

    def render() -> Iterator[str]:
        yield from (f"Repaired: {escape_controls(problem)}" for problem in report.repaired)
        yield from (f"Problem: {escape_controls(problem)}" for problem in report.problems)
        if report.ok:
            yield f"The index is intact and holds {format_count(report.documents, 'document')}."

    print_record(format, {"ok": report.ok, **vars(report)}, render)
    if not report.ok:
        problems = format_count(len(report.problems), "problem")
        advice = " that --repair cannot fix" if repair else ". --repair can fix damaged bands"
        terminal.warn(f"Error: The index has {problems}{advice}.")
        raise typer.Exit(ExitStatus.FAILURE)
