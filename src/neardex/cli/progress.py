"""The progress bar that long-running commands show on a terminal."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from neardex.cli.terminal import terminal
from neardex.plurals import format_count

if TYPE_CHECKING:
    from rich.progress import Progress

    from neardex.sources import Reading

_DELAY_SECONDS = 0.8  # Most commands finish sooner than this, and so never show a bar.
_REFRESH_SECONDS = 0.2


@contextlib.contextmanager
def show_progress(description: str, reading: "Reading | None" = None) -> Iterator[None]:
    """Show a progress bar on standard error while the block runs, and erase it afterwards.

    A background thread watches `reading`, so the work itself never has to report its progress.

    Args:
        description: What the command is doing, such as "Adding".
        reading: The sources that the block reads. Without them, only the elapsed time is shown.
    """
    if not terminal.shows_progress:
        yield
        return
    finished, start_time = threading.Event(), time.monotonic()

    def refresh_until_finished() -> None:
        if finished.wait(_DELAY_SECONDS):
            return
        with terminal.lock:
            bar = terminal.progress_bar = _create_bar(description, reading, start_time)
        with contextlib.suppress(OSError):  # The terminal may have been closed.
            while not finished.is_set():
                with terminal.lock:
                    _draw_bar(bar, reading)
                finished.wait(_REFRESH_SECONDS)

    thread = threading.Thread(target=refresh_until_finished, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
        with terminal.hide_progress():
            terminal.progress_bar = None


def _create_bar(description: str, reading: "Reading | None", start_time: float) -> "Progress":
    from rich import progress
    from rich.console import Console

    counts = "{task.fields[documents]} {task.fields[rate]:,.0f}/s"
    columns: list[str | progress.ProgressColumn]
    if reading is None:
        columns = [progress.TimeElapsedColumn()]
    elif reading.bytes_total:
        columns = [progress.BarColumn(16), progress.TaskProgressColumn(), counts]
        columns += [progress.TimeRemainingColumn(), "left"]
    else:  # The size of a pipe is not known in advance.
        columns = [counts, progress.FileSizeColumn(), progress.TimeElapsedColumn()]
    console = Console(stderr=True)
    bar = progress.Progress(
        description,
        *columns,
        console=console,
        disable=not console.is_interactive,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
        get_time=time.monotonic,
    )
    bar.add_task(description, total=reading.bytes_total if reading else None)
    bar.tasks[0].start_time = start_time
    return bar


def _draw_bar(bar: "Progress", reading: "Reading | None") -> None:
    task = bar.tasks[0]
    if reading is not None:
        documents = format_count(reading.count, "document")
        rate = reading.count / (task.elapsed or _DELAY_SECONDS)
        bar.update(task.id, completed=reading.bytes_done, documents=documents, rate=rate)
    if bar.live.is_started:
        bar.refresh()
    else:
        bar.start()
        # rich hides the cursor, which would then stay hidden after Ctrl-Z or a kill.
        bar.console.show_cursor()
