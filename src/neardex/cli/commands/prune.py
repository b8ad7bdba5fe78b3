"""The `prune` command."""

import re
from datetime import datetime, timedelta
from typing import Annotated

from neardex.cli.errors import UsageError
from neardex.cli.options.common import FormatOption, IndexArgument, flag, option
from neardex.cli.options.database import OpenOptions
from neardex.cli.options.filters import FilterOptions
from neardex.cli.output import print_record
from neardex.cli.progress import show_progress
from neardex.plurals import format_count

# There is no "m": someone who meant months would get minutes, and lose almost the whole index.
_SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def prune(
    location: IndexArgument,
    *,
    older_than: Annotated[
        str | None,
        option(
            "AGE",
            "Remove documents added longer ago than this, such as 90s, 15min, 12h, 30d or 2w.",
        ),
    ] = None,
    before: Annotated[
        str | None,
        option(
            "TIME", "Remove documents added before this, such as 2025-01-31 or 2025-01-31T09:00Z."
        ),
    ] = None,
    filters: FilterOptions,
    dry_run: Annotated[
        bool, flag("--dry-run", "Count the documents without removing them.")
    ] = False,
    format: FormatOption = None,
    database: OpenOptions,
) -> None:
    """Remove documents by age or by metadata.

    Give at least one condition. A document is removed only if it meets all of them.

    Examples:
        neardex prune news.db --older-than 30d --dry-run
        neardex prune news.db --before 2025-01-31 --where site=wire
    """
    age = None if older_than is None else _parse_age(older_than)
    cutoff = None if before is None else _parse_time(before)
    where = filters.parse()
    with (
        database.open(location, create=False, read_only=dry_run) as index,
        show_progress("Pruning"),
    ):
        removed = index.prune(older_than=age, before=cutoff, where=where, dry_run=dry_run)
        remaining = len(index) - (removed if dry_run else 0)
    verb = "Would remove" if dry_run else "Removed"
    print_record(
        format,
        {"removed": removed, "documents": remaining, "dry_run": dry_run},
        lambda: [f"{verb} {format_count(removed, 'document')}, leaving {remaining:,}."],
    )


def _parse_age(text: str) -> timedelta:
    units = list(_SECONDS_PER_UNIT)
    if found := re.fullmatch(rf"(\d{{1,8}}(?:\.\d+)?) ?({'|'.join(units)})", text):
        return timedelta(seconds=float(found[1]) * _SECONDS_PER_UNIT[found[2]])
    raise UsageError(
        f"--older-than takes a number and a unit ({', '.join(units)}), as in 30d, not {text!r}."
    )


def _parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError, OSError):
        raise UsageError(
            f"--before takes a date or a time, as in 2025-01-31 or 2025-01-31T09:00Z, not {text!r}."
        ) from None
