"""A dry run with `--index`, which decides as a real run would but leaves the index as it is."""

import contextlib
import os
import tempfile
from collections.abc import Iterator

from neardex import Index, IndexNotFoundError, InvalidValueError
from neardex.cli.options.database import CreateOptions, sqlite_path
from neardex.store.schema import REVISIONS


class _RollBack(Exception):
    """Ends a transaction without committing it."""


@contextlib.contextmanager
def dry_run_location(database: CreateOptions, location: str) -> Iterator[str]:
    """Give the location of the index that a dry run is to use, inside `rolled_back`.

    That is `location` itself, unless merely opening it for writing could create, set up or upgrade
    the index. In those cases it is a temporary index with the same content.
    """
    with tempfile.TemporaryDirectory(prefix="neardex-") as folder:
        stand_in = os.path.join(folder, "index.db")
        with (
            contextlib.suppress(IndexNotFoundError),
            database.open(location, read_only=True) as index,
        ):
            info = index.info()
            if not info.documents:
                database.open(stand_in, **info.settings.as_dict()).close()
            elif info.format.startswith(f"{REVISIONS[-1]}/"):
                stand_in = location
            elif sqlite_path(location):
                index.backup(stand_in)
            else:
                raise InvalidValueError(
                    "The index is in an older format, which a dry run may not upgrade. Upgrade it"
                    " with `neardex init`, or name it with --against instead of --index."
                )
        yield stand_in


@contextlib.contextmanager
def rolled_back(index: Index) -> Iterator[None]:
    """Run the block in a transaction that is never committed."""
    with contextlib.suppress(_RollBack), index.transaction():
        yield
        raise _RollBack
