"""Reading a command's sources, and telling the user about anything that could not be read."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from neardex import NeardexError, SourceError
from neardex.cli.options.input import InputOptions
from neardex.cli.terminal import show_progress, terminal
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex.sources import Reading
    from neardex.sources.records import RecordChunk
    from neardex.text.encoding import Text

_MAX_SKIP_MESSAGES = 100
_FIRST_TEXTS, _FIRST_TEXTS_BEFORE_PAUSE, _FIRST_BYTES = 20_000, 200, 2**25


class InputReader:
    """Reads the sources of a command as one stream of documents.

    The sources are listed as soon as the reader is created, so a missing one is an error before
    anything has been written.

    Args:
        sources: The files and folders to read, with "-" for standard input.
        options: How to read them.
        keep_metadata: Whether the command has any use for the other fields of each record.
        extra_field: A field to put in the metadata, whichever fields the options choose.
        extra_key: Another name to give it there.
        interactive: Whether the command promises an answer to each line of standard input.
        check_options: Whether every option must apply to one of these sources.
        index_path: The index's SQLite file, if it has one. It is never read as a source, and the
            ids of whole files are paths relative to its folder.

    Attributes:
        reading: The underlying stream, with its counts and positions.
        has_stdin: Whether standard input is among the sources.
        on_error: What to pass as `on_error` to the library. It is None without `--skip-bad`.
        on_skip: If set, it is given the message about each record that is skipped, and the
            record's position, which is None if it could not be read.
    """

    def __init__(
        self,
        sources: Sequence[str],
        options: InputOptions,
        index_path: str | None,
        keep_metadata: bool = True,
        extra_field: str | None = None,
        extra_key: str | None = None,
        interactive: bool = False,
        check_options: bool = True,
    ) -> None:
        from neardex.outputs import index_files
        from neardex.sources import read

        self.has_stdin = "-" in sources
        self._skipped_count = 0
        self._skip_messages: list[str] = []
        self.on_skip: Callable[[str, int | None], None] | None = None
        self._globs = options.glob or []
        self.on_error: Callable[[NeardexError], None] | None = (
            self._skip_record if options.skip_bad else None
        )
        keywords = options.read_keywords()
        if not keep_metadata:
            keywords["metadata_fields"] = []
        self.reading = read(
            *sources,
            **keywords,
            extra_field=extra_field,
            extra_key=extra_key,
            interactive=interactive,
            check_options=check_options,
            base=index_path and os.path.dirname(index_path),
            # The shell may have redirected standard output to a file in one of the folders.
            exclude=["/dev/stdout", *(index_files(index_path) if index_path else ())],
            on_bad=self.on_error,
            on_unread=lambda unread: terminal.warn(f"Not read: {unread}"),
        )

    def sample(self, *, is_stream: bool) -> list["Text"]:
        """Return a sample of the distinct texts, before the documents are read.

        It is drawn from the whole input, or if that `is_stream` and may never end, from its start.
        """
        from neardex.boilerplate.sample import sample_texts
        from neardex.limits import MAX_TEXT_BYTES

        if is_stream:
            terminal.info("Waiting for the first records, to find their boilerplate.")
        chunks = self._first_chunks() if is_stream else filter(None, self.reading.again().chunks())
        texts = (text for chunk in chunks for text in chunk.texts)
        # A text that may be over the limit is left for the main pass, which can say where it is.
        return sample_texts(text for text in texts if len(text) <= MAX_TEXT_BYTES // 4)

    def _first_chunks(self) -> Iterator["RecordChunk"]:
        """Yield the start of a stream, of which less will do if it pauses."""
        size = 0
        for chunk in self.reading.look_ahead():
            if chunk:
                yield chunk
                size += sum(map(len, chunk.texts))
            enough = _FIRST_TEXTS if chunk else _FIRST_TEXTS_BEFORE_PAUSE
            if self.reading.count >= enough or size >= _FIRST_BYTES:
                return

    @property
    def has_pipe(self) -> bool:
        """Whether a source is a pipe. The program at its other end may be waiting for results."""
        return self.reading.bytes_total is None

    def documents(self, *, allow_empty: bool = False, may_sample: bool = False) -> "Reading":
        """Return the documents, ready to pass to a bulk call.

        Unless there is a pipe, the first documents are read at once. A wrong input option then
        fails before the command has created an index. With `may_sample`, standard input is left
        unread too, because `sample` needs all of it.

        Raises:
            SourceError: If there were files but none could be read, unless `allow_empty` is set.
        """
        must_wait = self.has_pipe or (may_sample and self.has_stdin)
        may_have_documents = must_wait or self.reading.read_ahead()
        if not may_have_documents and not allow_empty and self.reading.missed:
            files = format_count(len(self.reading.missed), "file")
            raise SourceError(f"No documents were found, and {files} could not be read.")
        return self.reading

    def describe_unread(self) -> Iterator[object]:
        """Yield a description of each input that was not read. Iterate it after the documents."""
        if warning := self._glob_warning():
            yield warning
        yield from self.reading.missed
        yield from self._skip_messages
        if remaining := self._skipped_count - len(self._skip_messages):
            yield f"{format_count(remaining, 'more bad record')}."

    @contextlib.contextmanager
    def track(self, description: str) -> Iterator[None]:
        """Show progress while the block reads the documents, then warn about any that it missed.

        If the block raises an error about one document, the error is given its file and line.
        """
        try:
            with show_progress(description, self.reading):
                yield
        except NeardexError as error:
            raise self._with_file_and_line(error) from None
        if warning := self._glob_warning():
            terminal.warn(warning)
        if unread := len(self.reading.unread):
            terminal.warn(f"{format_count(unread, 'file')} not read, or only partly read.")
        if self._skipped_count:
            terminal.warn(f"{format_count(self._skipped_count, 'bad record')} skipped.")
        if self.reading.empty:
            terminal.warn(f"{format_count(self.reading.empty, 'document')} had no text to match.")

    def _glob_warning(self) -> str | None:
        if self._globs and not self.reading.count:
            return f"No documents were found with --glob {' or '.join(map(repr, self._globs))}."
        return None

    def _skip_record(self, error: NeardexError) -> None:
        self._skipped_count += 1
        message = str(self._with_file_and_line(error))
        if self._skipped_count <= _MAX_SKIP_MESSAGES:
            self._skip_messages.append(message)
        terminal.warn(f"Skipped: {message}")
        if self.on_skip:
            self.on_skip(message, error.position)

    def _with_file_and_line(self, error: NeardexError) -> NeardexError:
        """Replace an error's position in the stream with the file and line that it came from."""
        if error.position is None or not (place := self.reading.place(error.position)):
            return error
        located = SourceError(f"{place}: {error.args[0]}")
        located.committed = error.committed
        return located
