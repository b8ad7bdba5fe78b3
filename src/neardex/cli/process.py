"""The entry point. It makes the process-wide changes that would be out of place in the library."""

import gc
import io
import logging
import os
import signal
import sys
import warnings
from typing import NoReturn

from neardex.cli.errors import Terminated, describe_error
from neardex.cli.terminal import CompileNotice


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    _reduce_overhead()
    _prepare_messages()
    signal.signal(signal.SIGTERM, _raise_terminated)
    try:
        from neardex.cli.app import app

        app(prog_name="neardex")
    except KeyboardInterrupt as interrupt:
        # This interrupt came before the command began, or while it was handling an earlier one.
        status, _ = describe_error(interrupt)
        sys.exit(status)
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # Python would try again at exit, and complain of the closed pipe.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        gc.freeze()  # Otherwise Python would scan all of numba's objects once more as it exits.


def _reduce_overhead() -> None:
    # Imports and batches create many objects but almost no reference cycles, so collect rarely.
    gc.set_threshold(200_000, 20, 100)
    # neardex multiplies no matrices, and each idle OpenBLAS thread would reserve memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # numba imports these if they are installed, for features that neardex does not use. Importing
    # them would take a fifth of the time of a one-off query.
    for unused in ("scipy", "cffi"):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]


def _prepare_messages() -> None:
    """Make printing safe even if a stream is closed or its encoding lacks a character.

    Other libraries' warnings and logs are silenced. They are meant for programmers, and may quote
    the contents of files without escaping them.
    """
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        elif isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    logging.getLogger().addHandler(logging.NullHandler())
    compile_log = logging.getLogger("neardex.compile")
    compile_log.setLevel(logging.INFO)
    compile_log.addHandler(CompileNotice())


def _raise_terminated(*_: object) -> NoReturn:
    raise Terminated
