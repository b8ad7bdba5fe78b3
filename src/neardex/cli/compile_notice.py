"""The notice that explains why the first run on a machine is slow."""

import contextlib
import logging
from collections.abc import Iterator

from neardex.cli.terminal import terminal

_COMPILE_LOGGER = "neardex.compile"


class _CompileNoticeHandler(logging.Handler):
    """Prints one notice about compiling, although the library logs every function it compiles."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != _COMPILE_LOGGER or not terminal.shows_progress:
            return
        # Only the records about a particular function have arguments.
        message = "Compiling, first run only..." if record.args else record.getMessage()
        if message not in self._printed:
            self._printed.add(message)
            terminal.info(message)


@contextlib.contextmanager
def show_compile_notice() -> Iterator[None]:
    """Tell the user if the block has to wait for numba to compile something."""
    # The handler goes on the root logger. Without one there, Python would print the PDF parser's
    # warnings, which quote the contents of files without escaping them.
    root_logger, compile_logger = logging.getLogger(), logging.getLogger(_COMPILE_LOGGER)
    handler, previous_level = _CompileNoticeHandler(), compile_logger.level
    root_logger.addHandler(handler)
    compile_logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        compile_logger.setLevel(previous_level)
        root_logger.removeHandler(handler)
