"""`--against`: the index or the sources whose matches are dropped, and which are only read."""

import abc
import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from neardex import Index, Match, NeardexError, Settings, SourceError
from neardex.cli.errors import UsageError
from neardex.cli.excerpts import excerpt, ignored_passages, printable
from neardex.cli.options.database import CreateOptions, sqlite_path
from neardex.cli.options.dedup import DedupCommandOptions
from neardex.cli.options.input import InputOptions
from neardex.cli.output import format_fields
from neardex.cli.verdicts import AgainstMatch
from neardex.db.location import is_url
from neardex.ops.dedup import temporary_options
from neardex.outputs import DATABASE_SUFFIXES, file_identity, index_files
from neardex.plurals import format_count
from neardex.search.criteria import Criteria
from neardex.sketch.sketcher import Sketcher
from neardex.sketch.spans import LocatedText
from neardex.sources import Reading, Unread, read
from neardex.sources.files import HIDDEN, SQLITE_MAGIC, STDIN, WHOLE_FILE
from neardex.sources.formats import format_named_by
from neardex.text.encoding import Text, encode

_MATCH = "#match"  # This must differ from the name of any partition key.


class Against(abc.ABC):
    """What `--against` names.

    Attributes:
        paths: Its files and folders, which no output may replace.
        settings: The settings that it was indexed with, if it is an index.
        whole_texts: The plain text files that it names, if each is read as a single document.
        short_count: How many of its texts are too short for containment to find in longer ones.
    """

    paths: list[str]
    settings: Settings | None = None
    whole_texts: Sequence[str] = ()
    short_count = 0

    @abc.abstractmethod
    def open_index(self, settings: Settings) -> contextlib.AbstractContextManager[Index]:
        """Give its documents as an index. If one has to be made, it gets these settings."""

    def texts(self) -> Iterator[Text]:
        """Yield its texts for `--ignore-common`. An index, whose settings apply, yields none."""
        return iter(())

    @abc.abstractmethod
    def describe_match(self, match: Match) -> AgainstMatch:
        """Say which of its documents a match is."""

    @abc.abstractmethod
    def describe(self) -> str:
        """Say, for the summary, how many documents it holds."""


@contextlib.contextmanager
def open_against(
    options: DedupCommandOptions,
    input_options: InputOptions,
    database: CreateOptions,
    sources: Sequence[str],
    partition_key: str | None,
) -> Iterator[Against | None]:
    """Give what `--against` names, or None if the option was not given."""
    names = list(dict.fromkeys(options.against or ()))
    if not names:
        yield None
    elif not any(map(_names_index, names)):
        if STDIN in names and STDIN in sources:
            raise UsageError("Standard input cannot be both a SOURCE and --against.")
        if options.against_text_fields:
            input_options = dataclasses.replace(
                input_options, text_fields=options.against_text_fields
            )
        with _naming_the_option():
            readings = {name: _read(name, input_options, sources, partition_key) for name in names}
            for name, reading in readings.items():
                is_pipe = name == STDIN or reading.bytes_total is None
                # `texts` can read a pipe only if nothing has been taken from it.
                if not (options.ignore_common and is_pipe) and not reading.read_ahead():
                    has_glob = input_options.glob and os.path.isdir(name)
                    matching = " that --glob admits" if has_glob else ""
                    raise SourceError(f"{name} holds no documents{matching}.")
        yield AgainstSources(readings, options, database)
    else:
        _check_lone_index(names, options)
        with dataclasses.replace(database, journal=None).open(names[0], read_only=True) as index:
            yield AgainstIndex(index, sqlite_path(names[0]))


class AgainstIndex(Against):
    """An index, which is open only for reading."""

    def __init__(self, index: Index, path: str | None) -> None:
        self._index, self._info = index, index.info()
        self.settings, self.paths = index.settings, index_files(path) if path else []
        self._ignored = ignored_passages(index.settings)
        if not self._info.documents:
            raise SourceError(f"--against: {self._info.location} holds no documents.")

    def open_index(self, settings: Settings) -> contextlib.AbstractContextManager[Index]:
        return contextlib.nullcontext(self._index)

    def describe_match(self, match: Match) -> AgainstMatch:
        stored = self._index.get(match.id) if self._info.settings.store_text else None
        text = excerpt(stored.text, self._ignored) if stored and stored.text is not None else None
        return AgainstMatch(match.id, self._info.location, text)

    def describe(self) -> str:
        return f"an index of {format_count(self._info.documents, 'document')}"


class AgainstSources(Against):
    """Files and folders. Any part that cannot be read is an error, since it could hide a match."""

    def __init__(
        self, readings: dict[str, Reading], options: DedupCommandOptions, database: CreateOptions
    ) -> None:
        self._readings, self._options, self._database = readings, options, database
        self.paths = [path for reading in readings.values() for path in reading.paths]
        self.whole_texts = [
            name
            for name, reading in readings.items()
            if format_named_by(name) == "text" and WHOLE_FILE in reading.metadata_fields
        ]

    @contextlib.contextmanager
    def open_index(self, settings: Settings) -> Iterator[Index]:
        criteria = Criteria(exact=self._options.exact, measure=self._options.measure)
        keywords = temporary_options(settings, criteria) | self._database.resource_keywords()
        with Index.temporary(**keywords) as index:
            with _naming_the_option():
                for name, reading in self._readings.items():
                    self._add(index, name, reading)
            yield index

    def texts(self) -> Iterator[Text]:
        with _naming_the_option():
            for reading in self._readings.values():
                yield from reading.preview()

    def _add(self, index: Index, name: str, reading: Reading) -> None:
        """Add the documents under numbers, since ids may repeat, with labels for --dropped."""
        key, ignored, start = (
            index.settings.partition_by,
            ignored_passages(index.settings),
            len(index),
        )

        def documents() -> Iterator[tuple[str, Any, dict[str, Any]]]:
            has_text = False
            winnower = Sketcher(index.settings).winnower if index.settings.passages else None
            for position, (id, text, fields) in enumerate(reading):
                has_text = has_text or bool("".join(text).strip())
                if (
                    winnower
                    and 0 < LocatedText(winnower, encode(text)).total_weight < winnower.run_weight
                ):
                    self.short_count += 1
                label = {key: (fields or {}).get(key)} if key else {}
                if self._options.dropped is not None:
                    details = id, str(reading.place(position)), excerpt(text, ignored)
                    label[_MATCH] = list(map(printable, details))
                yield str(start + position), text, label
            if not has_text:
                raise SourceError(f"Every text in {name} is empty. Check --text-field.")

        try:
            index.add_many(documents())
        except NeardexError as error:
            place = None if error.position is None else reading.place(error.position)
            raise SourceError(f"{place}: {error.args[0]}" if place else error.args[0]) from None

    def describe_match(self, match: Match) -> AgainstMatch:
        return AgainstMatch(*match.metadata[_MATCH])

    def describe(self) -> str:
        readings = self._readings.values()
        documents = format_count(sum(reading.count for reading in readings), "document")
        names = dict.fromkeys(chain.from_iterable(reading.text_fields for reading in readings))
        fields = format_fields(names)
        return f"{documents} with the text in {fields}" if fields else documents


def _names_index(name: str) -> bool:
    if is_url(name) or name.lower().endswith(DATABASE_SUFFIXES):
        return True
    if name == STDIN or not os.path.isfile(name):
        return False
    with open(name, "rb") as file:
        return file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC


def _check_lone_index(names: list[str], options: DedupCommandOptions) -> None:
    if len(names) > 1:
        raise UsageError(
            "--against takes either one index, or any number of files and folders. To use several"
            " indexes, combine them with `neardex merge`."
        )
    if options.against_text_fields:
        raise UsageError("--against-text-field is for files, and --against names an index.")
    if options.location is None:
        return
    identities = {file_identity(sqlite_path(each) or "") for each in (names[0], options.location)}
    if names[0] == options.location or (len(identities) == 1 and None not in identities):
        raise UsageError(
            "--against is never changed and --index is, so they cannot be the same database."
        )


def _read(
    name: str, options: InputOptions, inputs: Sequence[str], partition_key: str | None
) -> Reading:
    """Prepare to read one source, with those of the input's options that apply to it."""
    keywords = options.read_keywords()
    keywords["metadata_fields"] = ()
    input_formats = {options.input_format, *map(format_named_by, inputs)}
    if format_named_by(name) not in (None, "text", *input_formats):
        keywords |= {"format": None, "lines": False}  # They describe another kind of file.
    return read(name, **keywords, extra_field=partition_key, require_id=False, on_unread=_refuse)


def _refuse(unread: Unread) -> None:
    is_empty = os.path.isfile(unread.file) and not os.path.getsize(unread.file)
    if unread.reason != HIDDEN and not is_empty:
        raise SourceError(unread)


@contextlib.contextmanager
def _naming_the_option() -> Iterator[None]:
    """Say that an error is about `--against`, and have it advise the option that applies there."""
    try:
        yield
    except NeardexError as error:
        reason = str(error).replace("--text-field", "--against-text-field")
        raise SourceError(f"--against: {reason}") from None
