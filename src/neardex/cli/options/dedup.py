"""The options that only the `dedup` command has."""

import dataclasses
from typing import Annotated

from neardex.cli.boilerplate import IgnoreCommonOption
from neardex.cli.errors import UsageError
from neardex.cli.options.common import (
    ForceOption,
    MeasureOption,
    SchedulerOption,
    flag,
    option,
    reject_combination,
)
from neardex.cli.options.settings import IndexSettingsOptions


@dataclasses.dataclass(frozen=True)
class DedupCommandOptions:
    """What to compare the records with, which copy to keep, and where the results go."""

    output: Annotated[
        str | None,
        option(
            "PATH",
            "Where to write the records that are kept: a file, - for standard output, or a folder"
            " such as clean/, which gets one output for each input file.",
            "--output",
            "-o",
        ),
    ] = None
    dry_run: Annotated[
        bool,
        flag(
            "--dry-run",
            "Only report what would be dropped. Nothing is written but the --dropped file.",
        ),
    ] = False
    dropped: Annotated[
        str | None,
        option(
            "FILE",
            "List the dropped records in this file, as CSV if its name ends in .csv and otherwise"
            " as JSON Lines.",
        ),
    ] = None
    keep: Annotated[
        str,
        option(
            "RULE",
            "Which copy to keep: first (the default), last, longest, max:FIELD or min:FIELD. Among"
            " whole files, max:modified keeps the newest.",
        ),
    ] = "first"
    against: Annotated[
        list[str] | None,
        option(
            "INDEX_OR_SOURCE",
            "Also drop whatever matches this index, file or folder, which is only read. Can be"
            " repeated for files and folders.",
        ),
    ] = None
    against_only: Annotated[
        bool,
        flag(
            "--against-only",
            "Drop only what matches --against, and keep the duplicates within the sources.",
        ),
    ] = False
    against_text_fields: Annotated[
        list[str] | None,
        option(
            "FIELD",
            "The field that holds the text in the --against files. Repeat it to join several"
            " fields. Default: the same as --text-field.",
            "--against-text-field",
        ),
    ] = None
    location: Annotated[
        str | None,
        option(
            "INDEX",
            "Also drop near-duplicates of the documents in this index, and add the kept records"
            " to it.",
            "--index",
        ),
    ] = None
    exact: Annotated[bool, flag("--exact", "Use the exact similarity instead of an estimate.")] = (
        False
    )
    measure: MeasureOption = "jaccard"
    replace: Annotated[
        bool,
        flag(
            "--replace",
            "With --index, keep a record that has changed since the index saw its id, instead of"
            " stopping with an error.",
        ),
    ] = False
    ignore_common: IgnoreCommonOption = None
    force: ForceOption = False
    scheduler: SchedulerOption = None

    def check(self, settings: IndexSettingsOptions) -> None:
        """Raise a `UsageError` if these options do not go together, or with the `settings`."""
        if self.output is None and not self.dry_run:
            raise UsageError(
                "Say where to write the kept records with -o, or pass --dry-run for only a report."
            )
        if self.output == self.dropped == "-" and not self.dry_run:
            raise UsageError("-o and --dropped cannot both be standard output.")
        not_on_cluster = {
            "index": self.location,
            "measure": self.measure != "jaccard",
            "partition_by": settings.partition_by,
            "keep": self.keep != "first",
            "against": self.against,
        }
        for name, value in not_on_cluster.items():
            reject_combination(**{name: value}, scheduler=self.scheduler)
        needing_index = {
            "replace": self.replace,
            "id-type": settings.id_type,
            "indexed": settings.indexed,
        }
        for name, value in needing_index.items():
            if value and self.location is None:
                raise UsageError(f"--{name} can only be used with --index.")
        needing_against = {"text-field": self.against_text_fields, "only": self.against_only}
        for name, value in needing_against.items():
            if value and not self.against:
                raise UsageError(f"--against-{name} can only be used with --against.")
        reject_combination(against_only=self.against_only, index=self.location)
        reject_combination(against_only=self.against_only, keep=self.keep != "first")
