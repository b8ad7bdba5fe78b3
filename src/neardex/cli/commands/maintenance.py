"""The commands that create an index, remove its documents, and keep it in good order."""

import contextlib
import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta

import typer

import neardex
from neardex.cli import options
from neardex.cli.commands.inspection import parse_ids
from neardex.cli.errors import ExitStatus, UsageError
from neardex.cli.options import OutputFormat, argument, flag, option
from neardex.cli.output import format_size, print_record
from neardex.cli.terminal import escape_controls, show_progress, terminal
from neardex.outputs import index_files
from neardex.plurals import format_count

# There is no "m": someone who meant months would get minutes, and lose almost the whole index.
_SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGES = "90s, 15min, 12h, 30d or 2w"
_TIMES = "2025-01-31 or 2025-01-31T09:00Z"


def init(
    location: str = options.INDEX,
    *,
    settings: options.IndexSettingsOptions,
    database: options.CreateOptions,
) -> None:
    """Create an empty index.

    `add` also creates one. If the index exists with these settings, nothing happens.

    Examples:
        neardex init essays.db --store-text --passages
        neardex init titles.db --unit char --k 3
        neardex init tickets.db --id-type int --partition-by tenant
    """
    keywords = settings.load()
    try:
        index, outcome = database.open(location, create=False, **keywords), "already exists"
    except neardex.IndexNotFoundError:
        index, outcome = database.open(location, **keywords), "is ready"
    with index:
        info = index.info()
    terminal.info(f"{info.location} {outcome}, with a threshold of {info.settings.threshold}.")


def remove(
    location: str = options.INDEX,
    ids: list[str] | None = argument("[ID...]", "The ids of the documents."),
    *,
    ids_from: str | None = option("FILE", "Read more ids, one per line. Use - for standard input."),
    missing_ok: bool = flag("--missing-ok", "Ignore unknown ids."),
    database: options.OpenOptions,
) -> None:
    """Remove documents by id.

    If any id is unknown, nothing is removed.

    Examples:
        neardex remove news.db a17 a18
        jq -r .url day1.jsonl | neardex remove crawl.db --ids-from - --missing-ok
    """
    from neardex.sources import read

    if not ids and ids_from is None:
        raise UsageError("Give the ids to remove, or name a file of ids with --ids-from.")
    ids = list(ids or ())
    if ids_from is not None:
        ids += [str(line) for _, line, _ in read(ids_from, format="text", lines=True)]
    with database.open(location, create=False) as index, show_progress("Removing"):
        parsed = parse_ids(index, ids)
        if not missing_ok and (unknown := [str(id) for id in parsed if id not in index]):
            others = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
            raise neardex.UnknownIdError(
                f"There is no document {unknown[0]!r}{others}, so nothing was removed."
                " To ignore unknown ids, pass --missing-ok."
            )
        removed = format_count(index.remove_many(parsed), "document")
        terminal.info(f"Removed {removed}. The index holds {len(index):,}.")


def prune(
    location: str = options.INDEX,
    *,
    older_than: str | None = option("AGE", f"An age such as {_AGES}."),
    before: str | None = option("TIME", f"A time such as {_TIMES}."),
    filters: options.FilterOptions,
    dry_run: bool = flag("--dry-run", "Only count the documents."),
    format: OutputFormat | None = options.FORMAT,
    database: options.OpenOptions,
) -> None:
    """Remove documents by when they were added, or by metadata.

    A document must meet every condition given. A time without a zone is local. The result has the
    number `removed`, the `documents` left, and `dry_run`.

    Examples:
        neardex prune news.db --older-than 30d --dry-run
        neardex prune news.db --before 2025-01-31 --where site=wire
    """
    age = None if older_than is None else _parse_age(older_than)
    try:
        cutoff = None if before is None else datetime.fromisoformat(before).astimezone()
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"--before takes a time such as {_TIMES}, not {before!r}.") from None
    where = filters.parse()
    index = database.open(location, create=False, read_only=dry_run)
    with index, show_progress("Pruning"):
        removed = index.prune(older_than=age, before=cutoff, where=where, dry_run=dry_run)
        remaining = len(index) - (removed if dry_run else 0)
    verb = "Would remove" if dry_run else "Removed"
    summary = f"{verb} {format_count(removed, 'document')}, leaving {remaining:,}."
    record = {"removed": removed, "documents": remaining, "dry_run": dry_run}
    print_record(format, record, lambda: [summary])


def _parse_age(text: str) -> timedelta:
    if found := re.fullmatch(rf"(\d{{1,8}}(?:\.\d+)?) ?({'|'.join(_SECONDS_PER_UNIT)})", text):
        return timedelta(seconds=float(found[1]) * _SECONDS_PER_UNIT[found[2]])
    raise UsageError(f"--older-than takes an age such as {_AGES}, not {text!r}.")


def check(
    location: str = options.INDEX,
    *,
    repair: bool = flag("--repair", "Recreate the bands from the signatures."),
    format: OutputFormat | None = options.FORMAT,
    database: options.OpenOptions,
) -> None:
    """Check an index for damage.

    This verifies the database, the checksums and the bands, which are its lookup tables. The
    exit status is 1 if anything is wrong.

    Examples:
        neardex check news.db
        neardex check news.db --repair
    """
    index = database.open(location, create=False, read_only=not repair)
    with index, show_progress("Checking"):
        report = index.check(repair=repair)
    lines = [f"Repaired: {problem}" for problem in report.repaired]
    lines += [f"Problem: {problem}" for problem in report.problems]
    if report.ok:
        lines.append(f"The index is intact and holds {format_count(report.documents, 'document')}.")
    print_record(format, {"ok": report.ok, **vars(report)}, lambda: map(escape_controls, lines))
    if not report.ok:
        problems = format_count(len(report.problems), "problem")
        advice = " that --repair cannot fix" if repair else ". --repair can fix damaged bands"
        terminal.warn(f"Error: The index has {problems}{advice}.")
        raise typer.Exit(ExitStatus.FAILURE)


def compact(location: str = options.INDEX, *, database: options.OpenOptions) -> None:
    """Free the disk space left by removed documents.

    This also erases their texts from the index file and its write-ahead log.

    Examples:
        neardex compact news.db
    """
    with database.open(location, create=False) as index, show_progress("Compacting"):
        size_before = format_size(index.info().size_bytes)
        index.compact()
        terminal.info(f"Compacted from {size_before} to {format_size(index.info().size_bytes)}.")


def backup(
    location: str = options.index_argument("INDEX", "The SQLite index to copy."),
    path: str = argument("FILE", "Where to write the copy."),
    *,
    force: bool = options.FORCE,
    database: options.OpenOptions,
) -> None:
    """Copy a SQLite index safely, even while it is being written to.

    The copy is one file, and is checked before it replaces an earlier backup.

    Examples:
        neardex backup news.db news-monday.db
        neardex backup news.db news-latest.db --force
    """
    with database.open(location, read_only=True) as index, show_progress("Copying"):
        index.backup(path, overwrite=force)
    terminal.info(f"Wrote {path}.")


def restore(
    backup: str = options.index_argument("BACKUP", "A file that `neardex backup` wrote."),
    path: str = options.index_argument("INDEX", "Where the index belongs."),
    *,
    force: bool = flag("--force", "Go on even if INDEX has other tables, or the two seem swapped."),
) -> None:
    """Check a backup, and put it in the place of an index.

    No program may have the index open. The old file is kept, with `.replaced` after its name.
    Swapped arguments are noticed if `backup` made the copy, but not if `cp` did.

    Examples:
        neardex restore news-monday.db news.db
    """
    with show_progress("Restoring"):
        replaced = neardex.restore(backup, path, force=force)
    kept = f" The file that was there is now {replaced}." if replaced else ""
    terminal.info(f"Restored {path} from {backup}.{kept}")


def merge(
    target: str = options.index_argument("TARGET", "The index to add to, or to create."),
    sources: list[str] = options.sources_argument("SOURCE...", "The indexes to copy from."),
    *,
    database: options.CreateOptions,
) -> None:
    """Copy the documents of other indexes into one index.

    A new TARGET gets the settings of the first SOURCE. A failure adds nothing, and leaves no new
    SQLite file.

    Examples:
        neardex merge year.db january.db february.db
        neardex merge postgresql://localhost/news news.db
    """
    with contextlib.ExitStack() as stack:
        opener = options.OpenOptions(database.timeout)
        others = [stack.enter_context(opener.open(source, read_only=True)) for source in sources]
        index = stack.enter_context(_open_target(target, database, others))
        with show_progress("Merging"), index.transaction():
            results = [index.merge(other) for other in others]
        summary = f"Added {format_count(sum(counts.added for counts in results), 'document')}"
        if unchanged := sum(counts.unchanged for counts in results):
            summary += f", {unchanged:,} unchanged"
        terminal.info(f"{summary}. The index holds {len(index):,}.")


@contextlib.contextmanager
def _open_target(
    location: str, database: options.OpenOptions, sources: list["neardex.Index"]
) -> Iterator["neardex.Index"]:
    """Open an index, or create it with the settings of the first of the `sources`.

    If this creates a SQLite file and the block fails while it is still empty, the file is deleted.
    """
    path = options.sqlite_path(location)
    new_files = index_files(path) if path and not os.path.exists(path) else []
    try:
        index = database.open(location, create=False)
    except neardex.IndexNotFoundError:
        files = [source.path for source in sources if source.path]
        index = database.open(location, files, **sources[0].settings.as_dict())
    with index:
        try:
            yield index
        except BaseException:
            if new_files and len(index) == 0:
                index.close()
                for file in filter(os.path.exists, new_files):
                    os.unlink(file)
            raise


def rebuild(
    location: str = options.INDEX,
    *,
    settings: options.IndexSettingsOptions,
    database: options.OpenOptions,
) -> None:
    """Change the settings of an index.

    Those that you leave out keep their values. The threshold, the bands, --partition-by and
    --indexed can always change, and --id-type never. Most others need stored texts. --indexed
    replaces the whole list. An empty value clears --indexed or --partition-by. A failure changes
    nothing.

    Examples:
        neardex rebuild news.db --threshold 0.5
        neardex rebuild essays.db --ignore prompt.txt --passages
        neardex rebuild tickets.db --partition-by "" --indexed tenant
    """
    keywords = settings.load()
    with database.open(location, create=False) as index, show_progress("Rebuilding"):
        index.rebuild(**keywords)
        new = index.settings
        terminal.info(
            f"Rebuilt {format_count(len(index), 'document')}, with a threshold of {new.threshold}"
            f" and {format_count(new.bands, 'band')} of {format_count(new.rows, 'row')}."
        )


def compile_kernels() -> None:
    """Compile neardex's inner loops now, instead of on first use.

    Run it in a Dockerfile, as the user who will run neardex. The code is cached in NUMBA_CACHE_DIR,
    or else beside the package or in the user's cache folder, and suits one kind of processor.

    Examples:
        neardex compile
    """
    neardex.warm_up()
    terminal.info("Everything is compiled.")
