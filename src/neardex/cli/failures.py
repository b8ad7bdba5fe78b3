"""How a command ends: its exit status, and a message in place of a traceback."""

import enum
import traceback

from neardex.errors import InvalidTypeError, InvalidValueError, NeardexError, say_committed


class Status(enum.IntEnum):
    FAILURE = 1
    WRONG_CALL = 2
    MATCH = 3
    # As a shell reports the signals SIGINT, SIGPIPE and SIGTERM.
    INTERRUPTED = 130
    CLOSED_PIPE = 141
    TERMINATED = 143


class Terminated(KeyboardInterrupt):
    """SIGTERM, which is cleaned up after like Ctrl-C."""


class WrongCallError(InvalidValueError):
    """The arguments make no sense, whatever the files hold."""


def explain(error: BaseException) -> tuple[Status, list[str]]:
    """The exit status for `error`, and the lines to show."""
    committed = getattr(error, "committed", None)
    saved = "" if committed is None else f" {say_committed(committed)}"
    if isinstance(error, KeyboardInterrupt):
        status = Status.TERMINATED if isinstance(error, Terminated) else Status.INTERRUPTED
        return status, [" ".join(["Interrupted.", *getattr(error, "__notes__", [])[-1:]])]
    if isinstance(error, NeardexError):
        is_argument = type(error) in (WrongCallError, InvalidValueError, InvalidTypeError)
        is_wrong_call = is_argument and error.position is None and committed is None
        return Status.WRONG_CALL if is_wrong_call else Status.FAILURE, [f"Error: {error}"]
    if isinstance(error, BrokenPipeError):
        return Status.CLOSED_PIPE, []
    if isinstance(error, MemoryError):
        return Status.FAILURE, [f"Error: Out of memory.{saved}"]
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return Status.FAILURE, [f"Error: {place}{error.strerror or error}.{saved}"]
    trace = "".join(traceback.format_exception(error)).splitlines()
    return Status.FAILURE, [*trace, "This is a fault in neardex. Please report it."]
