"""Reading a command's sources, finding their boilerplate, and telling the user about them."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import neardex
from neardex import NeardexError, SourceError
from neardex.cli.options import InputOptions, OpenOptions
from neardex.cli.terminal import show_progress, terminal
from neardex.outputs import index_files
from neardex.plurals import format_count

if TYPE_CHECKING:
    from neardex import Index, Settings
    from neardex.jobs.reference import IndexReference
    from neardex.sources import Reading
    from neardex.sources.records import RecordChunk
    from neardex.text.encoding import Text

_MAX_SKIP_MESSAGES = 100
_FIRST_TEXTS, _FIRST_TEXTS_BEFORE_PAUSE, _FIRST_BYTES = 20_000, 200, 2**25
_PASSAGES_SHOWN = 5
_MIN_CHARACTER_K = 5
_TEXTS_TO_JUDGE_LENGTH = 10
_ENOUGH_WORDS = 53  # From this length on, a text with three changed words matches by default.


class InputReader:
    """Reads the sources of a command as one stream of documents.

    The sources are listed as soon as the reader is created, so a missing one is an error before
    anything has been written.

    Args:
        sources: The files and folders to read, with "-" for standard input.
        options: How to read them.
        index_path: The index's SQLite file, if it has one. It is never read as a source, and the
            ids of whole files are paths relative to its folder.
        keep_metadata: Whether the command has any use for the other fields of each record.
        may_stream: Whether the command passes its results on before a pipe has ended.
        **keywords: Further keywords of `neardex.sources.read`.

    Attributes:
        reading: The underlying stream, with its counts and positions.
        has_stdin: Whether standard input is among the sources.
        has_pipe: Whether a source is a pipe. The program at its other end may await results.
        is_stream: Whether the command has a pipe and `may_stream`, so must not wait for its end.
        on_error: What to pass as `on_error` to the library. It is None without `--skip-bad`.
        on_skip: If set, it is given the message about each record that is skipped, and the
            record's position, which is None if it could not be read.
    """

    def __init__(
        self,
        sources: Sequence[str],
        options: InputOptions,
        index_path: str | None = None,
        *,
        keep_metadata: bool = True,
        may_stream: bool = False,
        **keywords: Any,
    ) -> None:
        from neardex.sources import read

        self._skipped_count, self._globs = 0, options.glob
        self._skip_messages: list[str] = []
        self.on_skip: Callable[[str, int | None], None] | None = None
        self.on_error = self._skip_record if options.skip_bad else None
        keywords |= options.read_keywords()
        if not keep_metadata:
            keywords["metadata_fields"] = []
        self.reading = read(
            *sources,
            **keywords,
            base=index_path and os.path.dirname(index_path),
            # The shell may have redirected standard output to a file in one of the folders.
            exclude=["/dev/stdout", *(index_files(index_path) if index_path else ())],
            on_bad=self.on_error,
            on_unread=lambda unread: terminal.warn(f"Not read: {unread}"),
        )
        self.has_stdin, self.has_pipe = "-" in sources, self.reading.bytes_total is None
        self.is_stream = may_stream and self.has_pipe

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

    def sample(self) -> list["Text"]:
        """Return a sample of the distinct texts, before the documents are read.

        It is drawn from the whole input, or from the start of a stream.
        """
        from neardex.boilerplate import sample_input

        chunks = self._first_chunks() if self.is_stream else self.reading.again().chunks()
        return sample_input(text for chunk in filter(None, chunks) for text in chunk.texts)

    def _first_chunks(self) -> Iterator["RecordChunk"]:
        """Yield the start of a stream, of which less will do if it pauses."""
        terminal.info("Waiting for the first records, to find their boilerplate.")
        size = 0
        for chunk in self.reading.look_ahead():
            if chunk:
                yield chunk
                size += sum(map(len, chunk.texts))
            enough = _FIRST_TEXTS if chunk else _FIRST_TEXTS_BEFORE_PAUSE
            if self.reading.count >= enough or size >= _FIRST_BYTES:
                return

    def ignore_boilerplate(
        self, settings: "Settings", reference: "IndexReference | None" = None
    ) -> "Settings":
        """Print the input's boilerplate, and return the settings with it added to `ignore`.

        A passage is not ignored if that would hide a record of the `reference`.
        """
        from neardex.boilerplate import passages_to_ignore, quote_passage

        sample = self.sample()
        passages = passages_to_ignore(sample, settings)
        if passages and reference:
            passages = reference.unquoted(passages)
        sampled = f"a sample of {format_count(len(sample), 'text')}"
        if not passages:
            terminal.info(f"Found no boilerplate to ignore in {sampled}.")
            return settings
        found = format_count(len(passages), "common passage")
        terminal.info(f"Ignoring {found}, found in {sampled}:")
        for passage in passages[:_PASSAGES_SHOWN]:
            terminal.info(f"  {quote_passage(passage)}")
        if len(passages) > _PASSAGES_SHOWN:
            terminal.info(f"  and {len(passages) - _PASSAGES_SHOWN:,} more.")
        if settings.unit == "char" and settings.k < _MIN_CHARACTER_K:
            terminal.warn(
                f"Warning: Every run of {settings.k} characters in those passages is ignored"
                " wherever it occurs, which may leave little to compare. Use"
                f" --k {_MIN_CHARACTER_K} or more."
            )
        return settings.ignoring(passages)

    @contextlib.contextmanager
    def open_index(
        self,
        database: OpenOptions,
        location: str,
        keywords: dict[str, Any],
        ignore_common: bool | None,
        reference: "IndexReference | None" = None,
    ) -> Iterator["Index"]:
        """Open or create the index that is to get the input, with the settings in `keywords`.

        With `ignore_common`, an index that holds no documents learns the input's boilerplate.
        """
        stored = database.stored_settings(location) if ignore_common else None
        if stored and set(keywords.get("ignore", ())) <= set(stored.ignore):
            keywords = keywords | {"ignore": stored.ignore}  # It may have learnt more before.
        with database.open(location, self.reading.paths, **keywords) as index:
            if ignore_common and not len(index):
                index.rebuild(ignore=self.ignore_boilerplate(index.settings, reference).ignore)
            elif ignore_common and index.settings.ignore:
                passages = format_count(len(index.settings.ignore), "passage")
                terminal.info(f"Ignoring the {passages} that the index has stored.")
            elif ignore_common:
                terminal.warn(
                    "The index ignores no boilerplate. --ignore-common learns it only for an index"
                    " that holds no documents yet."
                )
            yield index

    def note_short_texts(self, settings: "Settings", given: Mapping[str, Any]) -> None:
        """Point to `tune` if most of the texts that were read are short.

        Nothing is said if the user chose the shingles, in the `given` settings or for the index.
        """
        from neardex.sketch.sketcher import Sketcher
        from neardex.sketch.winnowing import WORD_WEIGHT
        from neardex.sources.reading import START_LENGTH
        from neardex.text.encoding import encode

        is_default = (settings.unit, settings.k) == (neardex.Settings.unit, neardex.Settings.k)
        # A text that is repeated many times, such as "N/A", should not outvote the others.
        starts = {
            each for each in self.reading.text_starts if isinstance(each, str) and each.strip()
        }
        if given.keys() & {"unit", "k"} or not is_default or len(starts) < _TEXTS_TO_JUDGE_LENGTH:
            return
        # Ignored passages weigh nothing. A start that was cut short may be followed by any length.
        locate = Sketcher(settings).locate
        weights = (locate(encode(each)).total_weight for each in starts if len(each) < START_LENGTH)
        # With only a bare majority, `tune`, which takes a larger sample, might advise no change.
        if sum(weight < _ENOUGH_WORDS * WORD_WEIGHT for weight in weights) > 0.65 * len(starts):
            advice = "Run `neardex tune` on them to find better settings."
            if settings.ignore:  # `tune` would only advise the settings that are already in use.
                advice = "To match texts with typos, try --unit char --k 5, and review the matches."
            terminal.info(
                "Most of these texts are so short that a few changed words hide a near-duplicate."
                f" {advice}"
            )


def warn_of_templates(sample: list["Text"], settings: "Settings") -> None:
    """Warn if shared text makes different records of a sample match, as they then form a group."""
    from neardex.boilerplate import quote_passage
    from neardex.jobs.dedup import DedupJob

    with DedupJob(settings=dataclasses.replace(settings, partition_by=None, id_type="str")) as job:
        for stretch in job.stretches([(str(row), text) for row, text in enumerate(sample)]):
            job.decide(stretch)
    if job.summary.spared.reasons:
        terminal.warn(
            "Warning: Some records match only because they share a text, such as"
            f" {quote_passage(job.summary.spared.shared_text)}. Pass --ignore-common to compare"
            " them without it."
        )
