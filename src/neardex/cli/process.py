"""What the command does to its own process, and a library must not do to its host's."""

import gc
import io
import os
import signal
import sys
import warnings
from typing import NoReturn

from neardex.cli.failures import Terminated, explain


def main() -> None:
    # Imports and batches make many objects and next to no garbage, so look for it rarely.
    gc.set_threshold(200_000, 20, 100)
    # Nothing here multiplies matrices, and each idle thread would reserve memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # numba loads these if they are installed, for features that no kernel here uses. That would be
    # a fifth of the time of a query.
    for unused in ("scipy", "cffi"):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    signal.signal(signal.SIGTERM, _terminate)
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # File parsers' warnings are addressed to programmers.
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        elif isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")

    try:
        from neardex.cli.app import app

        app(prog_name="neardex")
    except KeyboardInterrupt as interrupt:  # Before the command began, or a second one.
        sys.exit(explain(interrupt)[0])
    finally:
        _drop_what_cannot_be_written()
        gc.freeze()  # Spares the interpreter a last walk over all that numba has loaded.


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def _drop_what_cannot_be_written() -> None:
    """Or Python would try again on its way out, and complain of the closed pipe."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
