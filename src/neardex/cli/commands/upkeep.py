"""The commands that look after an index."""

import contextlib
import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from neardex.cli.failures import Status, WrongCallError
from neardex.cli.options import (
    Database,
    Filters,
    Force,
    Format,
    Location,
    NewDatabase,
    argument,
    file_of,
    option,
)
from neardex.cli.progress import working
from neardex.cli.results import write_record
from neardex.cli.settings import IndexSettings
from neardex.cli.terminal import counted, printable, screen, size
from neardex.errors import IndexNotFoundError, UnknownIdError

if TYPE_CHECKING:
    from neardex import Index, Settings

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def remove(
    location: Location,
    ids: Annotated[list[str] | None, argument("[ID...]", "The documents to remove.")] = None,
    *,
    ids_from: Annotated[
        str | None, option("FILE", "A file with an id on each line; - is standard input.")
    ] = None,
    missing_ok: Annotated[
        bool, option(None, "Do not fail on an id that is not stored.", "--missing-ok")
    ] = False,
    database: Database,
) -> None:
    """Remove documents by id.

    If an id is not stored, nothing is removed. To erase every trace from the file, follow with
    `compact`.

    Examples:
        neardex remove news.db a17 a18
        neardex remove news.db --ids-from retracted.txt --missing-ok
    """
    from neardex.sources import read

    if not ids and ids_from is None:
        raise WrongCallError("Give the ids to remove, or --ids-from.")
    doomed = list(ids or ())
    if ids_from is not None:
        doomed += [str(line) for _, line, _ in read(ids_from, format="text", lines=True)]
    with database.open(location, create=False) as index, working("Removing"):
        if not missing_ok and (unknown := [id for id in doomed if id not in index]):
            more = f" (and {len(unknown) - 1:,} more)" if unknown[1:] else ""
            raise UnknownIdError(
                f"There is no document {unknown[0]!r}{more}, so nothing was removed."
                " To remove the others, pass --missing-ok."
            )
        removed = index.remove_many(doomed)
        screen.note(f"Removed {counted(removed, 'document')}. The index holds {len(index):,}.")


def prune(
    location: Location,
    *,
    older_than: Annotated[
        str | None, option("AGE", "Added longer ago than this: 90s, 15min, 12h, 30d or 2w.")
    ] = None,
    before: Annotated[
        str | None, option("TIME", "Added before this, as in 2025-01-31 or 2025-01-31T09:00Z.")
    ] = None,
    filters: Filters,
    dry_run: Annotated[bool, option(None, "Only count them.", "--dry-run")] = False,
    format: Format = None,
    database: Database,
) -> None:
    """Remove documents by age or by metadata.

    A document goes if it meets every condition given.

    Examples:
        neardex prune news.db --older-than 30d --dry-run
        neardex prune news.db --before 2025-01-31 --where site=wire
    """
    age = None if older_than is None else _age(older_than)
    moment = None if before is None else _moment(before)
    where = filters.parsed()
    with database.open(location, create=False, read_only=dry_run) as index, working("Pruning"):
        count = index.prune(older_than=age, before=moment, where=where, dry_run=dry_run)
        left = len(index) - (count if dry_run else 0)
    verb = "Would remove" if dry_run else "Removed"
    write_record(
        format,
        {"removed": count, "documents": left, "dry_run": dry_run},
        lambda: [f"{verb} {counted(count, 'document')}, leaving {left:,}."],
    )


def _age(text: str) -> timedelta:
    # A bare "m" is left out: taking months for minutes would empty the index.
    if found := re.fullmatch(rf"(\d{{1,8}}(?:\.\d+)?) ?({'|'.join(_SECONDS)})", text):
        return timedelta(seconds=float(found[1]) * _SECONDS[found[2]])
    raise WrongCallError(
        f"--older-than takes a number and one of {', '.join(_SECONDS)}, as in 30d, not {text!r}."
    )


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError, OSError):
        raise WrongCallError(
            f"--before takes a date or a time, as in 2025-01-31 or 2025-01-31T09:00Z, not {text!r}."
        ) from None


def check(
    location: Location,
    *,
    repair: Annotated[
        bool, option(None, "Make damaged bands again from the signatures.", "--repair")
    ] = False,
    format: Format = None,
    database: Database,
) -> None:
    """Verify an index, and exit 1 if it is not sound.

    This reads the whole database, its checksums, and its bands against its signatures.

    Examples:
        neardex check news.db
        neardex check news.db --repair
    """
    with database.open(location, create=False, read_only=not repair) as index, working("Checking"):
        report = index.check(repair=repair)

    def view() -> Iterator[str]:
        yield from (f"Repaired: {printable(fault)}" for fault in report.repaired)
        yield from (f"Problem: {printable(fault)}" for fault in report.problems)
        if report.ok:
            yield f"The index is sound, and holds {counted(report.documents, 'document')}."

    write_record(format, {"ok": report.ok, **vars(report)}, view)
    if not report.ok:
        remedy = "--repair cannot mend these." if repair else "--repair mends any in the bands."
        screen.warn(f"Error: The index has {counted(len(report.problems), 'problem')}. {remedy}")
        raise typer.Exit(Status.FAILURE)


def compact(location: Location, database: Database) -> None:
    """Give the space of removed documents back to the disk.

    Afterwards their texts are in neither the file nor its log.

    Examples:
        neardex compact news.db
    """
    with database.open(location, create=False) as index, working("Compacting"):
        before = index.info().size_bytes
        index.compact()
        screen.note(f"Compacted from {size(before)} to {size(index.info().size_bytes)}.")


def backup(
    location: Location,
    path: Annotated[str, argument("FILE", "The copy to write.")],
    *,
    force: Force = False,
    database: Database,
) -> None:
    """Copy an index to one file, while others go on writing.

    The copy is an index too, and opens on read-only media.

    Examples:
        neardex backup news.db news-monday.db
    """
    with database.open(location, read_only=True) as index, working("Copying"):
        index.backup(path, overwrite=force)
    screen.note(f"Wrote {path}.")


def merge(
    target: Annotated[str, argument("TARGET", "The index to add to, or to create.")],
    sources: Annotated[list[str], argument("SOURCE...", "The indexes to copy from.")],
    database: NewDatabase,
) -> None:
    """Add the documents of other indexes, all or nothing.

    A new TARGET takes the settings of the first SOURCE. Any of them may be on PostgreSQL.

    Examples:
        neardex merge year.db january.db february.db
        neardex merge postgresql://localhost/news news.db
    """
    with contextlib.ExitStack() as stack:
        reader = Database(database.timeout)
        others = [stack.enter_context(reader.open(each, read_only=True)) for each in sources]
        index = stack.enter_context(_opened_or_made(target, database, others[0].settings))
        with working("Merging"), index.transaction():
            counts = [index.merge(other) for other in others]
        added, unchanged, _ = map(sum, zip(*counts, strict=True))
        total = len(index)
    already = f", {unchanged:,} unchanged" if unchanged else ""
    screen.note(f"Added {counted(added, 'document')}{already}. The index holds {total:,}.")


@contextlib.contextmanager
def _opened_or_made(location: str, database: Database, settings: "Settings") -> Iterator["Index"]:
    """An index. A file made for it is deleted again if the block fails and leaves it empty."""
    from neardex.sources import index_files

    file = file_of(location)
    made = index_files(file) if file and not os.path.exists(file) else []
    try:
        index = database.open(location, create=False)
    except IndexNotFoundError:
        index = database.open(location, **settings.as_dict())
    with index:
        try:
            yield index
        except BaseException:
            if made and not len(index):
                index.close()
                for path in filter(os.path.exists, made):
                    os.unlink(path)
            raise


def rebuild(location: Location, settings: IndexSettings, database: Database) -> None:
    """Change the settings of an index, all or nothing.

    The threshold and the bands can always change. Most other settings need stored texts.

    Examples:
        neardex rebuild news.db --threshold 0.5
        neardex rebuild essays.db --ignore prompt.txt --passages
    """
    given = settings.given()
    with database.open(location, create=False) as index, working("Rebuilding"):
        index.rebuild(**given)
        now = index.settings
        screen.note(
            f"Rebuilt {counted(len(index), 'document')}, with a threshold of {now.threshold}"
            f" and {counted(now.bands, 'band')} of {counted(now.rows, 'row')}."
        )
