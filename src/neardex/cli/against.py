"""`--against`: opening the index or the sources whose matches are dropped."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from itertools import chain

from neardex import Index, NeardexError, Settings, SourceError
from neardex.boilerplate import quote_passage
from neardex.cli.errors import UsageError
from neardex.cli.options import CreateOptions, DedupCommandOptions, InputOptions, sqlite_path
from neardex.cli.output import format_fields
from neardex.cli.terminal import terminal
from neardex.db.location import is_url
from neardex.jobs.reference import EmptyReferenceError, IndexReference, RecordsReference
from neardex.jobs.stretches import Stretch, open_stretches
from neardex.outputs import DATABASE_SUFFIXES, file_identity, index_files
from neardex.plurals import format_count
from neardex.sources import Reading, Unread, read
from neardex.sources.files import HIDDEN, SQLITE_MAGIC, STDIN, WHOLE_FILE
from neardex.sources.formats import format_named_by


class Against(contextlib.ExitStack):
    """What `--against` names, if anything. Use it in a `with` block.

    Attributes:
        paths: Its files and folders, which no output may replace.
        index: The index, if it is one, which is open only for reading.
        location: Where it is, if it is an index.
        partition_key: The field by which that index is partitioned, if any.
        reference: What the job searches, once `load` has been called.
    """

    def __init__(
        self,
        options: DedupCommandOptions,
        input_options: InputOptions,
        database: CreateOptions,
        sources: Sequence[str],
        partition_key: str | None,
    ) -> None:
        super().__init__()
        names = list(dict.fromkeys(options.against or ()))
        self.reference: IndexReference | None = None
        self.index: Index | None = None
        self._current = names[0] if names else ""
        self.location: str | None = None
        self.partition_key: str | None = None
        self._readings: dict[str, Reading] = {}
        if any(map(_names_index, names)):
            _check_lone_index(names, options)
            index = dataclasses.replace(database, journal=None).open(names[0], read_only=True)
            self.index, path = self.enter_context(index), sqlite_path(names[0])
            self.location, self.partition_key = index.info().location, index.settings.partition_by
            self.paths = index_files(path) if path else []
            return
        if STDIN in names and STDIN in sources:
            raise UsageError("Standard input cannot be both a SOURCE and --against.")
        fields = options.against_text_fields or input_options.text_fields
        input_options = dataclasses.replace(input_options, text_fields=fields)
        with self._naming_the_option():
            self._readings = {
                name: _read(name, input_options, sources, partition_key) for name in names
            }
        self.paths = [path for reading in self._readings.values() for path in reading.paths]

    def load(self, settings: Settings, *, ignores_shared_text: bool) -> IndexReference | None:
        """Read it. Any part that cannot be read is an error, since that could hide a match."""
        with self._naming_the_option():
            if self.index is not None:
                self.reference = IndexReference(self.index)
            elif self._readings:
                stretches = self._stretches(dataclasses.replace(settings, id_type="str"))
                self.reference = RecordsReference(stretches, settings, ignores_shared_text)
                self.callback(self.reference.close)
        return self.reference

    def _stretches(self, settings: Settings) -> Iterator[Stretch]:
        for name, reading in self._readings.items():
            self._current = name
            yield from open_stretches(reading, settings, None, None, may_cut=False)

    def require_separate(self, reading: Reading) -> None:
        identities = set(map(file_identity, self.paths))
        for path in filter(os.path.isfile, reading.paths) if identities else ():
            if file_identity(path) in identities:
                raise UsageError(
                    f"{path} is both a SOURCE and in --against, so all of it would be dropped. Name"
                    " the other sources one by one."
                )

    def summarize(self, matched: int, dropped: int, *, input_has_fields: bool) -> None:
        """Say how many of the dropped records matched, and warn of what could hide a match."""
        if self.reference is None:
            return
        held = format_count(self.reference.count, "document")
        names = chain.from_iterable(reading.text_fields for reading in self._readings.values())
        if fields := format_fields(dict.fromkeys(names)):
            held += f" with the text in {fields}"
        terminal.info(
            f"Of the dropped, {matched:,} matched --against ({'an index of ' * bool(self.location)}"
            f"{held}), and {dropped - matched:,} matched a kept document."
        )
        if shared := self.reference.shared:
            terminal.info(
                f"Ignored {format_count(len(shared), 'passage')} that many records of --against"
                f" share, such as {quote_passage(shared[0])}. If such a passage is itself a leak,"
                " run this again with --text-field naming only its field."
            )
        if short_count := self.reference.short_count:
            terminal.warn(
                f"Warning: --against has {format_count(short_count, 'text')} too short to be found"
                " inside a longer record. To find those too, lower --passage-words."
            )
        # Beside records, a text file is more likely to be a list of texts, which matches nothing.
        for name, reading in self._readings.items() if input_has_fields else ():
            if format_named_by(name) == "text" and WHOLE_FILE in reading.metadata_fields:
                terminal.warn(
                    f"Warning: {name} was read as one document. If each of its lines is one, index"
                    " it with `neardex add --lines`, and give --against that index."
                )

    @contextlib.contextmanager
    def _naming_the_option(self) -> Iterator[None]:
        """Say that an error is about `--against`, and have it advise the option for that."""
        try:
            yield
        except NeardexError as error:
            reason, name = str(error), self.location or self._current
            reading = self._readings.get(name)
            if isinstance(error, EmptyReferenceError):
                admitted = ", or none that --glob admits" if os.path.isdir(name) else ""
                reason = f"{name} holds no documents{admitted}."
                if reading and reading.count:
                    reason = f"Every text in {name} is empty. Check --text-field."
            elif reading and error.position is not None:
                reason = f"{reading.place(error.position)}: {error.args[0]}"
            reason = reason.replace("--text-field", "--against-text-field")
            raise SourceError(f"--against: {reason}") from None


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
    return read(
        name,
        **keywords,
        extra_field=partition_key,
        require_id=False,
        check_options=False,
        on_unread=_refuse,
    )


def _refuse(unread: Unread) -> None:
    is_empty = os.path.isfile(unread.file) and not os.path.getsize(unread.file)
    if unread.reason != HIDDEN and not is_empty:
        raise SourceError(unread)
