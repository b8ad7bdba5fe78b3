"""The `dedup` command."""

from neardex.cli.options.common import SourcesArgument
from neardex.cli.options.database import CreateOptions
from neardex.cli.options.dedup import DedupCommandOptions
from neardex.cli.options.input import InputOptions
from neardex.cli.options.settings import IndexSettingsOptions


def dedup(
    sources: SourcesArgument,
    *,
    options: DedupCommandOptions,
    input_options: InputOptions,
    settings: IndexSettingsOptions,
    database: CreateOptions,
) -> None:
    """Copy documents, leaving out the near-duplicates.

    One of each set of near-duplicates is kept, by default the first, and is written unchanged in
    the format of the input. With --index, only the records that the index has not seen are written.
    Running the very same input again gives the same output, even after a crash.

    Examples:
        neardex dedup corpus.jsonl -o unique.jsonl --dropped dropped.csv
        neardex dedup corpus.jsonl --dry-run --threshold 0.8
        neardex dedup reports/ -o newest/ --keep max:modified
        neardex dedup train/ -o clean/ --against test.jsonl
        neardex dedup today.csv -o new.csv --index seen.db
        neardex dedup prompts.jsonl -o unique.jsonl --ignore-common
    """
    options.check(settings)
    from neardex.cli.dedup import run_dedup  # It loads the library, which --help does not need.

    run_dedup(sources, options, input_options, settings, database)
