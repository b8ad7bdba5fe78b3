"""Exit statuses, and the messages that users see in place of a traceback."""

import enum
import traceback

from neardex import InvalidTypeError, InvalidValueError, NeardexError
from neardex.errors import committed_sentence


class ExitStatus(enum.IntEnum):
    """The exit statuses other than 0."""

    FAILURE = 1
    USAGE_ERROR = 2
    MATCH_FOUND = 3
    # These are the numbers that a shell reports for SIGINT, SIGPIPE and SIGTERM.
    INTERRUPTED = 130
    BROKEN_PIPE = 141
    TERMINATED = 143


class Terminated(KeyboardInterrupt):
    """Raised on SIGTERM, so that the command cleans up in the same way as after Ctrl-C."""


class UsageError(InvalidValueError):
    """The command line itself is wrong, whatever the files contain."""


def describe_error(error: BaseException) -> tuple[ExitStatus, list[str]]:
    """Return the exit status for `error`, and the lines of the message to show."""
    committed = getattr(error, "committed", None)
    committed_note = "" if committed is None else f" {committed_sentence(committed)}"
    if isinstance(error, KeyboardInterrupt):
        status = ExitStatus.TERMINATED if isinstance(error, Terminated) else ExitStatus.INTERRUPTED
        last_note = getattr(error, "__notes__", [])[-1:]
        return status, [" ".join(["Interrupted.", *last_note])]
    if isinstance(error, NeardexError):
        status = ExitStatus.USAGE_ERROR if _is_usage_error(error) else ExitStatus.FAILURE
        return status, [f"Error: {error}"]
    if isinstance(error, BrokenPipeError):
        return ExitStatus.BROKEN_PIPE, []
    if isinstance(error, MemoryError):
        return ExitStatus.FAILURE, [f"Error: Out of memory.{committed_note}"]
    if isinstance(error, OSError):
        filename = f"{error.filename}: " if error.filename else ""
        return ExitStatus.FAILURE, [f"Error: {filename}{error.strerror or error}.{committed_note}"]
    trace = "".join(traceback.format_exception(error)).splitlines()
    return ExitStatus.FAILURE, [*trace, "This is a bug in neardex. Please report it."]


def _is_usage_error(error: NeardexError) -> bool:
    # The type must match exactly. Subclasses such as SourceError are about the data, and so is any
    # error that was raised part of the way through the documents.
    is_about_argument = type(error) in (UsageError, InvalidValueError, InvalidTypeError)
    return is_about_argument and error.position is None and error.committed is None
