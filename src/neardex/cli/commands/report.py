"""The `report` command."""

from typing import Annotated

from neardex.cli.options.common import (
    ExactOption,
    ForceOption,
    IndexArgument,
    QuerySourcesArgument,
    ThresholdOption,
    flag,
    option,
    reject_combination,
)
from neardex.cli.options.database import BulkOptions, FilterOptions
from neardex.cli.options.input import InputOptions
from neardex.cli.reader import InputReader
from neardex.cli.terminal import show_progress, terminal
from neardex.outputs import check_output_path


def report(
    location: IndexArgument,
    sources: QuerySourcesArgument = None,
    *,
    output: Annotated[str, option("FILE", "The HTML file to write.", "--output", "-o")],
    threshold: ThresholdOption = None,
    filters: FilterOptions,
    exact: ExactOption = False,
    passages: Annotated[
        bool | None,
        flag(
            "--passages/--no-passages",
            "Whether to look for copied passages. Default: yes, if you give sources and the index"
            " was created with --passages.",
        ),
    ] = None,
    force: ForceOption = False,
    input_options: InputOptions,
    database: BulkOptions,
) -> None:
    """Write an HTML report of near-duplicates.

    Without sources, the report covers the similar pairs within the index. With sources, it has a
    row for each of their documents, and if the index has passages, says how much of each is copied
    and from where. --passages without sources checks the stored texts against one another. The
    report is a single file that works offline. If the index stores texts, it shows each pair side
    by side with the differences marked.

    Examples:
        neardex report news.db -o duplicates.html
        neardex report sources.db essays/ -o essays.html
        neardex report class.db --passages -o class.html
    """
    from neardex.report import write_report

    reject_combination(passages=passages, exact=exact)
    where = filters.parse()
    with database.open(location, read_only=True) as index:
        reader = InputReader(sources, input_options, index.path) if sources else None
        if reader:
            # write_report protects the index and applies --force, but cannot see the sources.
            check_output_path(output, overwrite=True, inputs=reader.reading.paths)
        with reader.track("Writing report") if reader else show_progress("Writing report"):
            write_report(
                index,
                output,
                queries=reader.documents() if reader else None,
                unread=reader.describe_unread() if reader else None,
                on_error=reader.on_error if reader else None,
                threshold=threshold,
                where=where,
                exact=exact,
                passages=passages,
                overwrite=force,
            )
    terminal.info(f"Wrote {output}.")
