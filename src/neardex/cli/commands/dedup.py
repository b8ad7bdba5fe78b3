"""The `dedup` command, which `neardex.cli.dedup` runs."""

from neardex.cli import options


def dedup(
    sources: list[str] = options.SOURCES,
    *,
    command: options.DedupCommandOptions,
    input_options: options.InputOptions,
    settings: options.IndexSettingsOptions,
    database: options.CreateOptions,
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
    command.check(settings)
    from neardex.cli.dedup import DedupCommand  # It loads the library, which --help does not need.

    DedupCommand(command, input_options, settings, database).run(sources)
