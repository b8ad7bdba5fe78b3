"""The zip container of docx and xlsx files."""

import zipfile
from typing import Any

from neardex.errors import LimitError
from neardex.limits import MAX_TEXT_BYTES
from neardex.sources.types import FileReadError

# Real documents shrink to about a tenth. One built to exhaust memory shrinks to a thousandth.
_MOST_INFLATION = 100


def check_container(content: Any, kind: str) -> None:
    """Refuse a file that is encrypted, or that would unpack to an absurd size."""
    if content.read(4) == b"\xd0\xcf\x11\xe0":
        raise FileReadError(
            f"has a password, or is in the old Office format. Save it as {kind} with no password."
        )
    packed = content.seek(0, 2)
    with zipfile.ZipFile(content) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(MAX_TEXT_BYTES, _MOST_INFLATION * packed):
        raise FileReadError(
            f"unpacks to {unpacked // 2**20:,} MiB, past the limit of {_MOST_INFLATION} times its"
            " size.",
            kind=LimitError,
        )
    content.seek(0)
