"""An option for each setting that an index stores.

An option that is not given stays None, so that the stored value or the default applies.
"""

import dataclasses
import functools
from typing import Annotated, Any, Literal

from neardex import LimitError, SourceError
from neardex.cli.errors import UsageError
from neardex.cli.help import HelpSection
from neardex.cli.options.common import flag, option

_text_option = functools.partial(option, section=HelpSection.TEXT_SETTINGS)
_text_flag = functools.partial(flag, section=HelpSection.TEXT_SETTINGS)
_index_option = functools.partial(option, section=HelpSection.INDEX_SETTINGS)
_index_flag = functools.partial(flag, section=HelpSection.INDEX_SETTINGS)
_minhash_option = functools.partial(option, section=HelpSection.MINHASH_SETTINGS)

BandsOption = Annotated[
    int | None, _minhash_option("N", "Bands in a signature. Default: chosen from the threshold.")
]
RowsOption = Annotated[int | None, _minhash_option("N", "Hashes in a band. Give it with --bands.")]


@dataclasses.dataclass(frozen=True)
class TextSettingsOptions:
    """The settings that affect how two texts are compared, with or without an index."""

    k: Annotated[
        int | None, _text_option("N", "Words or characters in each shingle. Default: 3.")
    ] = None
    unit: Annotated[
        Literal["word", "char"] | None, _text_option("word|char", "What --k counts. Default: word.")
    ] = None
    ignore: Annotated[
        list[str] | None,
        _text_option("FILE", "Boilerplate to ignore, such as a footer. Can be repeated."),
    ] = None
    match_ignored: Annotated[
        bool | None,
        _text_flag(
            "--match-ignored/--no-match-ignored",
            "Let a text that is nothing but boilerplate match its exact copies. Default: on.",
        ),
    ] = None
    symbols: Annotated[
        bool | None,
        _text_flag("--symbols/--no-symbols", "Compare signs, brackets and emoji too. Default: on."),
    ] = None
    fold: Annotated[
        bool | None,
        _text_flag("--fold/--no-fold", "Ignore accents and other spelling variants. Default: on."),
    ] = None
    scheme: Annotated[
        int | None,
        _text_option("N", "The version of the rules for splitting a text into words. Default: 2."),
    ] = None
    stop_words: Annotated[str | None, _text_option("FILE", "Words to ignore, one per line.")] = None
    stop_symbols: Annotated[str | None, _text_option("FILE", "Characters to ignore.")] = None
    bag: Annotated[
        bool | None, _text_flag("--bag/--no-bag", "Count a shingle every time it occurs.")
    ] = None
    passage_words: Annotated[
        int | None, _text_option("N", "The fewest words in a passage. Default: 9.")
    ] = None
    num_hashes: Annotated[
        int | None, _minhash_option("N", "Hashes in a signature. Default: 128.")
    ] = None
    seed: Annotated[int | None, _minhash_option("N", "The seed for hashing. Default: 0.")] = None

    @property
    def files(self) -> list[str]:
        """The files that these options name."""
        return list(filter(None, [self.stop_symbols, self.stop_words, *(self.ignore or ())]))

    def load(self) -> dict[str, Any]:
        """Read the files that the options name, and return the given settings as keywords."""
        settings = dict(vars(self))
        if self.stop_symbols is not None:
            symbols = "".join(_read_texts("--stop-symbols", [self.stop_symbols], "text"))
            settings["stop_symbols"] = "".join(symbols.split())
        if self.stop_words is not None:
            lines = "".join(_read_texts("--stop-words", [self.stop_words], "text")).splitlines()
            settings["stop_words"] = list(filter(None, map(str.strip, lines)))
        settings["ignore"] = _read_texts("--ignore", self.ignore) if self.ignore else None
        return validate_settings(settings)


@dataclasses.dataclass(frozen=True)
class MatchSettingsOptions(TextSettingsOptions):
    """The settings that decide which of many documents match."""

    threshold: Annotated[
        float | None, _index_option("X", "How similar two texts must be, 0 to 1. Default: 0.7.")
    ] = None
    partition_by: Annotated[
        str | None,
        _index_option("FIELD", "Match only documents with the same value of this field."),
    ] = None
    bands: BandsOption = None
    rows: RowsOption = None


@dataclasses.dataclass(frozen=True)
class IndexSettingsOptions(MatchSettingsOptions):
    """All the settings of an index."""

    store_text: Annotated[
        bool | None,
        _index_flag("--store-text/--no-store-text", "Keep texts, for --exact, rebuild and report."),
    ] = None
    passages: Annotated[
        bool | None, _index_flag("--passages/--no-passages", "Index passages, to find copied ones.")
    ] = None
    id_type: Annotated[
        Literal["str", "int", "uuid"] | None,
        _index_option("str|int|uuid", "The type of the ids. Default: str."),
    ] = None
    indexed: Annotated[
        list[str] | None,
        _index_option("FIELD", "A field that --where should find quickly. Can be repeated."),
    ] = None

    def load(self) -> dict[str, Any]:
        settings = super().load()
        if self.partition_by == "":  # Checking turned this into None, which means "not given".
            settings["partition_by"] = ""
        return settings


def settings_needed(exact: bool, measure: str) -> dict[str, Any]:
    """Return the settings that an index must have to be searched in this way."""
    needed = {"store_text": exact, "passages": measure == "containment"}
    return {name: True for name, is_needed in needed.items() if is_needed}


def validate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Check the settings that were given, and leave out those that are None."""
    from neardex.settings import check_options

    try:
        return check_options(settings)
    except LimitError as error:
        raise UsageError(str(error)) from None


def _read_texts(option_name: str, paths: list[str], format: str | None = None) -> list[Any]:
    from neardex.sources import read
    from neardex.sources.streams import ENCODING_ADVICE

    try:
        reading = read(*paths, format=format)
        texts = [text for _, text, _ in reading]
        if reading.missed:
            raise SourceError(reading.missed[0])
    except SourceError as error:
        # The usual advice is to pass --encoding, but that option applies only to the documents.
        reason = str(error).replace(ENCODING_ADVICE, "Save the file as UTF-8.")
        if reason.endswith("no such file or folder."):
            reason += " This option takes the name of a file that holds the text."
        raise SourceError(f"{option_name}: {reason}") from None
    return texts
