"""Messages on standard error, and the escaping that makes users' text safe to show."""

import codecs
import contextlib
import io
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from rich.console import Console

# C0 and C1 controls, line separators, what reorders text, and lone surrogates.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_URL_PASSWORD = r"(:/+[^:/@\s]*:){}@"
_NAMED_PASSWORD = re.compile(r"(password=)[^&\s]+", re.IGNORECASE)


def printable(text: str, keep: str = "") -> str:
    """`text` with each character that a terminal would act on spelt out, as in `\\x1b`."""
    return UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def without_passwords(message: str, arguments: Iterable[str] = ()) -> str:
    """Hide the password of any URL. The `arguments` give away those that hold a space."""
    for argument in arguments:
        if found := re.search(_URL_PASSWORD.format("(.+)"), argument, re.DOTALL):
            for spelling in (found[2], repr(found[2])[1:-1]):
                message = message.replace(f":{spelling}@", ":***@")
    message = re.sub(_URL_PASSWORD.format(r"\S+"), r"\1***@", message)
    return _NAMED_PASSWORD.sub(r"\1***", message)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def size(count: float) -> str:
    """A number of bytes, for people."""
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


class Screen:
    """Standard error: lasting messages, above one passing line of progress."""

    def __init__(self) -> None:
        self.quiet = False
        self._lock = threading.RLock()
        self._has_passing_line = False

    @property
    def is_watched(self) -> bool:
        return not self.quiet and sys.stderr.isatty()

    def warn(self, message: object) -> None:
        """Say what must not be missed, even under `--quiet`."""
        with self.cleared():
            print(printable(without_passwords(str(message))), file=sys.stderr, flush=True)

    def note(self, message: str) -> None:
        if not self.quiet:
            self.warn(message)

    def show_passing(self, line: str) -> None:
        with self._lock:
            self._has_passing_line = bool(line)
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def cleared(self) -> Iterator[None]:
        """Keep the line of progress off the terminal while something else is written to it."""
        with self._lock:
            if self._has_passing_line:
                self.show_passing("")
            yield


screen = Screen()


def console() -> "Console":
    """Draws on standard output. It takes no text for markup, but escapes none either."""
    from rich.console import Console

    width = None if sys.stdout.isatty() else 200
    drawing = Console(width=width, markup=False, emoji=False, highlight=False)
    drawing.on_broken_pipe = _raise_broken_pipe  # type: ignore[method-assign]
    return drawing


def _raise_broken_pipe() -> None:
    raise BrokenPipeError


@contextlib.contextmanager
def guarded_stdout() -> Iterator[None]:
    """On a terminal, escape the bytes that the block writes to standard output."""
    if not sys.stdout.isatty():
        yield
        return
    with contextlib.redirect_stdout(io.TextIOWrapper(_Escaping(sys.stdout), "utf-8")):
        yield


class _Escaping(io.RawIOBase):
    name = "<stdout>"

    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        text = self._decode(bytes(data)).replace("\r\n", "\n")
        with screen.cleared():
            print(printable(text, keep="\n\t"), end="", file=self._terminal, flush=True)
        return len(data)
