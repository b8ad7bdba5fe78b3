"""Copying an index into a new file while it is in use."""

import os

from neardex import outputs
from neardex.errors import InvalidValueError, StorageError
from neardex.store.session import Session


def backup(session: Session, path: str, overwrite: bool) -> None:
    index_file = session.store.database.file
    if outputs.is_device(path):
        raise InvalidValueError(f"A backup must be a regular file, and {path} is not one.")
    outputs.check_output_path(path, overwrite=overwrite, index_file=index_file)
    for side_file in outputs.index_files(path)[1:]:
        if os.path.exists(side_file):
            raise InvalidValueError(
                f"{side_file} exists, so a database of that name is open or was not closed, and its"
                " log would damage the backup. Name another file."
            )
    try:
        permissions = os.stat(index_file).st_mode & 0o777 | 0o600 if index_file else None
        with outputs.atomic_file(path, permissions) as draft, session.connect() as connection:
            connection.copy_to(draft)
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(f"The backup {path} cannot be written: {error.strerror}.") from None
