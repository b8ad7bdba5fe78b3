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
_minhash_option = functools.partial(option, section=HelpSection.MINHASH_SETTINGS)

NumHashesOption = Annotated[
    int | None,
    _minhash_option(
        "N",
        "Number of hashes in each document's signature. More hashes give better estimates but"
        " take more space. Default: 128.",
    ),
]
BandsOption = Annotated[
    int | None,
    _minhash_option(
        "N",
        "Number of bands to split a signature into. Use it with --rows. Default: chosen to suit"
        " the threshold.",
    ),
]
RowsOption = Annotated[
    int | None, _minhash_option("N", "Number of hashes in each band. Use it with --bands.")
]


@dataclasses.dataclass(frozen=True)
class TextSettingsOptions:
    """The settings that affect how two texts are compared, with or without an index."""

    k: Annotated[
        int | None,
        _text_option(
            "N",
            "Texts are compared as overlapping runs (shingles) of this many words or characters."
            " Default: 3.",
        ),
    ] = None
    unit: Annotated[
        Literal["word", "char"] | None,
        _text_option("word|char", "Whether --k counts words or characters. Default: word."),
    ] = None
    ignore: Annotated[
        list[str] | None,
        _text_option("FILE", "A file of boilerplate to ignore, such as a footer. Can be repeated."),
    ] = None
    match_ignored: Annotated[
        bool | None,
        flag(
            "--match-ignored/--no-match-ignored",
            "Let a text that is nothing but boilerplate match its exact copies. Default: on.",
            section=HelpSection.TEXT_SETTINGS,
        ),
    ] = None
    symbols: Annotated[
        bool | None,
        flag(
            "--symbols/--no-symbols",
            "Compare operators, signs, brackets and emoji as well as words. Default: on.",
            section=HelpSection.TEXT_SETTINGS,
        ),
    ] = None
    fold: Annotated[
        bool | None,
        flag(
            "--fold/--no-fold",
            "Treat spelling variants, such as accented and plain letters, as equal. Default: on.",
            section=HelpSection.TEXT_SETTINGS,
        ),
    ] = None
    scheme: Annotated[
        int | None,
        _text_option("N", "The version of the rules for splitting a text into words. Default: 2."),
    ] = None
    stop_words: Annotated[
        str | None, _text_option("FILE", "A file of words to ignore, one per line.")
    ] = None
    stop_symbols: Annotated[str | None, _text_option("FILE", "A file of characters to ignore.")] = (
        None
    )
    bag: Annotated[
        bool | None,
        flag(
            "--bag/--no-bag",
            "Count a shingle every time it occurs, instead of once. Default: off.",
            section=HelpSection.TEXT_SETTINGS,
        ),
    ] = None
    passage_words: Annotated[
        int | None,
        _text_option("N", "The minimum length of a copied passage, in words. Default: 9."),
    ] = None
    num_hashes: NumHashesOption = None
    seed: Annotated[
        int | None, _minhash_option("N", "The seed for the hash functions. Default: 0.")
    ] = None

    @property
    def files(self) -> list[str]:
        """The files that these options name."""
        return list(filter(None, [self.stop_symbols, self.stop_words, *(self.ignore or ())]))

    def load(self) -> dict[str, Any]:
        """Read the files that the options name, and return the given settings as keywords."""
        settings = dict(vars(self))
        if self.stop_symbols is not None:
            symbols = _read_plain_text("--stop-symbols", self.stop_symbols)
            settings["stop_symbols"] = "".join(symbols.split())
        if self.stop_words is not None:
            lines = _read_plain_text("--stop-words", self.stop_words).splitlines()
            settings["stop_words"] = list(filter(None, map(str.strip, lines)))
        settings["ignore"] = _read_texts("--ignore", self.ignore) if self.ignore else None
        return validate_settings(settings)


@dataclasses.dataclass(frozen=True)
class MatchSettingsOptions(TextSettingsOptions):
    """The settings that decide which of many documents match."""

    threshold: Annotated[
        float | None,
        option(
            "X",
            "How similar two texts must be to count as near-duplicates, from 0 to 1. Default: 0.7.",
            section=HelpSection.INDEX_SETTINGS,
        ),
    ] = None
    partition_by: Annotated[
        str | None,
        option(
            "FIELD",
            "A field that every record has, such as a tenant. Documents then match only others"
            " with the same value, and a query names that value with --where.",
            section=HelpSection.INDEX_SETTINGS,
        ),
    ] = None
    bands: BandsOption = None
    rows: RowsOption = None


@dataclasses.dataclass(frozen=True)
class IndexSettingsOptions(MatchSettingsOptions):
    """All the settings of an index."""

    store_text: Annotated[
        bool | None,
        flag(
            "--store-text/--no-store-text",
            "Store the texts in the index. They are needed for --exact, for most rebuilds and to"
            " show texts in reports. Default: off.",
            section=HelpSection.INDEX_SETTINGS,
        ),
    ] = None
    passages: Annotated[
        bool | None,
        flag(
            "--passages/--no-passages",
            "Also index passages, so that 'query --passages' can find them. Default: off.",
            section=HelpSection.INDEX_SETTINGS,
        ),
    ] = None
    id_type: Annotated[
        Literal["str", "int", "uuid"] | None,
        option(
            "str|int|uuid",
            "The type of the ids. With int or uuid, every record needs such an id. Default: str.",
            section=HelpSection.INDEX_SETTINGS,
        ),
    ] = None
    indexed: Annotated[
        list[str] | None,
        option(
            "FIELD",
            "A metadata field to index, so that --where finds its values quickly. Can be repeated.",
            section=HelpSection.INDEX_SETTINGS,
        ),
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


def _read_plain_text(option_name: str, path: str) -> str:
    return "\n".join(_read_texts(option_name, [path], "text"))


def _read_texts(option_name: str, paths: list[str], format: str | None = None) -> list[Any]:
    from neardex.sources import read
    from neardex.sources.text import ENCODING_ADVICE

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
