"""Reading one file at a time, and deciding what a failure in it means."""

from collections.abc import Generator
from contextlib import ExitStack

from neardex.errors import LimitError, MissingExtraError, NeardexError
from neardex.sources.files import STDIN, InputFile, describe_os_error
from neardex.sources.formats import ReadContext, read_file, reason_to_skip
from neardex.sources.opener import InputOpener
from neardex.sources.stream import ByteStream
from neardex.sources.types import FileReadError, NoSuchFieldError, ReaderItem, RecordChunk, Unread


class FileReader:
    """Reads the files of one `Reading` in turn, and counts their bytes."""

    def __init__(self) -> None:
        self.opener = InputOpener()
        self._bytes_before = 0
        self._stream: ByteStream | None = None

    @property
    def bytes_done(self) -> int:
        """How many bytes have been read so far, counted before decompression."""
        stream = self._stream  # A progress bar may ask from another thread.
        return self._bytes_before + (stream.consumed if stream else 0)

    def read(
        self, file: InputFile, context: ReadContext, *, skips_bad: bool
    ) -> Generator[ReaderItem | NeardexError, None, None]:
        """Yield what the reader of the file's format yields, followed by its error if it fails.

        A folder may hold all sorts of files, so one that fails before its first document is
        reported as unread instead of as an error. `skips_bad` says whether reading will go on
        after an error.
        """
        has_documents = False
        try:
            with ExitStack() as stack:
                if file.path != STDIN and (
                    reason := reason_to_skip(file, context.options, asked_for=True)
                ):
                    raise FileReadError(reason)
                self._stream = ByteStream(stack.enter_context(self.opener.open(file)))
                for item in read_file(self._stream, file, context):
                    if isinstance(item, NoSuchFieldError) and file.in_folder and not has_documents:
                        yield Unread(file.name, str(item).removeprefix(f"{file.name}, "))
                        return
                    if isinstance(item, RecordChunk) and item.ids:
                        has_documents = True
                    yield item
        except (FileReadError, OSError, MissingExtraError, MemoryError) as error:
            failure = _as_file_read_error(error)
            if file.in_folder and not has_documents:
                yield Unread(
                    file.name, f"line {failure.line}: {failure}" if failure.line else str(failure)
                )
            elif has_documents and skips_bad:
                yield failure.kind(
                    f"{failure.to_public_error(file.name)} The rest of the file was not read."
                )
            else:
                yield failure.to_public_error(file.name)
        finally:
            stream, self._stream = self._stream, None
            self._bytes_before += file.size or (stream.consumed if stream else 0)


def _as_file_read_error(
    error: FileReadError | OSError | MissingExtraError | MemoryError,
) -> FileReadError:
    if isinstance(error, MemoryError):
        return FileReadError("a record is too large for the memory that is free.", kind=LimitError)
    if isinstance(error, MissingExtraError):
        return FileReadError(error, kind=MissingExtraError)
    return FileReadError(describe_os_error(error)) if isinstance(error, OSError) else error
