"""Printing to the terminal, which messages, results and the progress bar all have to share."""

import codecs
import contextlib
import io
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TextIO

from neardex.cli.formatting import escape_controls, hide_passwords

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress


class Terminal:
    """Prints messages on standard error, and keeps the progress bar out of their way.

    Attributes:
        quiet: Whether `--quiet` was given.
        progress_bar: The bar of the work that is under way, if it has one.
        lock: Held by whichever thread is printing.
    """

    def __init__(self) -> None:
        self.quiet = False
        self.progress_bar: Progress | None = None
        self.lock = threading.RLock()

    @property
    def shows_progress(self) -> bool:
        """Whether standard error is a terminal and `--quiet` was not given."""
        return not self.quiet and sys.stderr.isatty()

    def warn(self, message: str) -> None:
        """Print a warning or an error, even with `--quiet`."""
        with self.hide_progress():
            print(escape_controls(hide_passwords(message)), file=sys.stderr, flush=True)

    def info(self, message: str) -> None:
        """Print a summary or a notice, unless `--quiet` was given."""
        if not self.quiet:
            self.warn(message)

    @contextlib.contextmanager
    def hide_progress(self) -> Iterator[None]:
        """Erase the progress bar while the block prints. It comes back at its next update."""
        # rich can print above a running bar, but only text that passes through its own console.
        # Results are bytes on standard output, so the bar is stopped instead.
        with self.lock:
            if self.progress_bar is not None:
                self.progress_bar.stop()
            yield


terminal = Terminal()


def stdout_console() -> "Console":
    """Create a rich console for standard output that never interprets text as markup.

    It does not escape control characters, so pass users' text through `escape_controls` first.
    """
    from rich.console import Console

    width = None if sys.stdout.isatty() else 200
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    # By default rich exits with status 1 when the pipe is closed, but neardex promises 141.
    console.on_broken_pipe = _raise_broken_pipe  # type: ignore[method-assign]
    return console


def _raise_broken_pipe() -> None:
    raise BrokenPipeError


@contextlib.contextmanager
def escape_stdout() -> Iterator[None]:
    """If standard output is a terminal, escape the control characters that the block writes."""
    if not sys.stdout.isatty():
        yield
        return
    with contextlib.redirect_stdout(io.TextIOWrapper(_EscapingStream(sys.stdout), "utf-8")):
        yield


class _EscapingStream(io.RawIOBase):
    """A binary stream that decodes what it is given, escapes it and prints it to `target`."""

    name = "<stdout>"

    def __init__(self, target: TextIO) -> None:
        self._target = target
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        text = self._decode(bytes(data)).replace("\r\n", "\n")
        with terminal.hide_progress():
            print(escape_controls(text, keep="\n\t"), end="", file=self._target, flush=True)
        return len(data)
