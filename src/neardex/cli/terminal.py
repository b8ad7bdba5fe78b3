"""Messages and the progress bar, with control characters escaped and passwords hidden."""

import codecs
import contextlib
import io
import logging
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TextIO

from neardex.plurals import format_count

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

    from neardex.sources import Reading

# Control characters, line separators, marks that change the direction of text, and lone surrogates.
UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BEFORE_URL_PASSWORD = r"(:/+[^:/@\s]*:)"  # The "://user:" part of a URL.
_PROGRESS_DELAY_SECONDS = 0.8  # Most commands finish sooner than this, and so never show a bar.
_REFRESH_SECONDS = 0.2


def escape_controls(text: str, keep: str = "") -> str:
    """Replace each character that a terminal would act on with an escape, such as `\\x1b`.

    The characters in `keep` are left as they are.
    """
    return UNSAFE_CHARACTER.sub(
        lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text
    )


def hide_passwords(message: str, arguments: Iterable[str] = ()) -> str:
    """Replace the password of any URL in `message` with `***`.

    A password that contains a space cannot be recognised from the message alone. To hide those
    too, pass the command-line `arguments` that the URL may have come from.
    """
    for argument in arguments:
        if found := re.search(rf"{_BEFORE_URL_PASSWORD}(.+)@", argument, re.DOTALL):
            for spelling in (found[2], repr(found[2])[1:-1]):
                message = message.replace(f":{spelling}@", ":***@")
    message = re.sub(rf"{_BEFORE_URL_PASSWORD}\S+@", r"\1***@", message)
    return re.sub(r"(?i)(password=)[^&\s]+", r"\1***", message)


class Terminal:
    """Prints messages on standard error, and keeps the progress bar out of their way.

    Attributes:
        quiet: Whether `--quiet` was given.
        progress_bar: The bar that was drawn last, if there was one.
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
                self.progress_bar.live.stop()
            yield


terminal = Terminal()


class CompileNotice(logging.Handler):
    """Says once why a first run is slow, although the library logs every function it compiles."""

    _printed: tuple[str, ...] = ()

    def emit(self, record: logging.LogRecord) -> None:
        # Only the records about a particular function have arguments.
        message = "Compiling, first run only..." if record.args else record.getMessage()
        if terminal.shows_progress and message not in self._printed:
            self._printed += (message,)
            terminal.info(message)


@contextlib.contextmanager
def show_progress(description: str, reading: "Reading | None" = None) -> Iterator[None]:
    """Show a progress bar on standard error while the block runs, and erase it afterwards.

    A background thread watches `reading`, so the work itself never has to report its progress.

    Args:
        description: What the command is doing, such as "Adding".
        reading: The sources that the block reads. Without them, only the elapsed time is shown.
    """
    finished = threading.Event()
    thread = threading.Thread(target=_draw_bar, args=(description, reading, finished), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _draw_bar(description: str, reading: "Reading | None", finished: threading.Event) -> None:
    start_time = time.monotonic()
    if not terminal.shows_progress or finished.wait(_PROGRESS_DELAY_SECONDS):
        return
    from rich import progress
    from rich.console import Console

    total = reading.bytes_total if reading else None  # The size of a pipe is not known in advance.
    columns: list[Any] = [description, "{task.description}", progress.TimeElapsedColumn()]
    if total:
        columns[1:1] = progress.BarColumn(16), progress.TaskProgressColumn()
        columns[-1:] = progress.TimeRemainingColumn(), "left"
    bar = progress.Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("", total=total)
    bar.tasks[0].start_time = start_time
    with contextlib.suppress(OSError):  # The terminal may have been closed.
        while bar.console.is_interactive and not finished.is_set():
            if reading:
                rate = reading.count / (time.monotonic() - start_time)
                counts = f"{format_count(reading.count, 'document')} {rate:,.0f}/s"
                bar.update(task, completed=reading.bytes_done, description=counts)
            with terminal.lock:
                terminal.progress_bar = bar
                bar.live.start()
                bar.refresh()
                bar.console.show_cursor()  # It would stay hidden after Ctrl-Z or a kill.
            finished.wait(_REFRESH_SECONDS)
        with terminal.lock:
            bar.live.stop()


def stdout_console() -> "Console":
    """Create a rich console for standard output that never interprets text as markup.

    It does not escape control characters, so pass users' text through `escape_controls` first.
    """
    from rich.console import Console

    class StdoutConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # rich would exit with status 1, but neardex promises 141.

    width = None if sys.stdout.isatty() else 200
    return StdoutConsole(width=width, markup=False, emoji=False, highlight=False)


@contextlib.contextmanager
def escape_stdout() -> Iterator[None]:
    """If standard output is a terminal, escape the control characters that the block writes."""
    stdout = sys.stdout
    if stdout.isatty():
        stdout = io.TextIOWrapper(_EscapingStream(stdout), "utf-8")
    with contextlib.redirect_stdout(stdout):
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
