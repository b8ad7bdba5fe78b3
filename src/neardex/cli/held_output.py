"""Holding standard output back until a command is known to have succeeded."""

import contextlib
import io
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, TextIO

from neardex.cli.terminal import terminal


@contextlib.contextmanager
def hold_stdout() -> Iterator[None]:
    """Save what the block prints in a temporary file, and print it only if the block succeeds."""
    stdout = sys.stdout
    with tempfile.TemporaryFile() as file, _StandIn(file, stdout) as stand_in:
        with contextlib.redirect_stdout(stand_in):
            yield
        stand_in.flush()
        file.seek(0)
        with terminal.hide_progress():
            stdout.flush()
            shutil.copyfileobj(file, stdout.buffer)
            stdout.buffer.flush()


class _StandIn(io.TextIOWrapper):
    """Writes to a file, but gets the formats and the escaping that `stdout` would get."""

    def __init__(self, file: IO[bytes], stdout: TextIO) -> None:
        super().__init__(file, stdout.encoding, stdout.errors)
        self._is_terminal = stdout.isatty()

    def isatty(self) -> bool:
        return self._is_terminal
