"""Signs of life on a terminal. A thread looks at the work, so the work never stops to report."""

import contextlib
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from neardex.cli.terminal import counted, screen, size

if TYPE_CHECKING:
    from neardex.sources import Reading

_DELAY_SECONDS = 0.8  # Most commands are over before there is anything to show.
_REFRESH_SECONDS = 0.2
_BAR_CELLS = 16


@contextlib.contextmanager
def working(verb: str, reading: "Reading | None" = None) -> Iterator[None]:
    """Show the time taken or, for a reading, the count, the rate and the time left."""
    if not screen.is_watched or os.environ.get("TERM") == "dumb":
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def draw() -> None:
        pause = _DELAY_SECONDS
        with contextlib.suppress(OSError):
            while not done.wait(pause):
                width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
                screen.show_passing(_line(verb, reading, time.monotonic() - start)[: width - 1])
                pause = _REFRESH_SECONDS

    thread = threading.Thread(target=draw, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        screen.show_passing("")


def _line(verb: str, reading: "Reading | None", seconds: float) -> str:
    if reading is None:
        return f"{verb}  {_clock(seconds)}"
    done, total = reading.bytes_done, reading.bytes_total
    tally = f"{counted(reading.count, 'document')}  {reading.count / seconds:,.0f}/s"
    if not (total and done):
        return f"{verb}  {tally}  {size(done)}  {_clock(seconds)}"
    bar = ("=" * (_BAR_CELLS * done // total)).ljust(_BAR_CELLS)
    left = _clock(seconds * (total - done) / done)
    return f"{verb} [{bar}] {done / total:4.0%}  {tally}  {left} left"


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


class _CompileNotice(logging.Handler):
    """The library logs each kernel that it compiles. A user needs to hear of it once."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        names_a_kernel = bool(record.args)
        message = "Compiling, first run only..." if names_a_kernel else record.getMessage()
        if record.name == "neardex.compile" and screen.is_watched and message not in self._said:
            self._said.add(message)
            screen.note(message)


@contextlib.contextmanager
def announcing_compilation() -> Iterator[None]:
    # On the root, the handler also keeps the PDF parser's log, which quotes files, off the screen.
    root, log, notice = logging.getLogger(), logging.getLogger("neardex.compile"), _CompileNotice()
    level = log.level
    root.addHandler(notice)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.setLevel(level)
        root.removeHandler(notice)
