"""Each setting of an index as an option. One that is not given stays `None`: "as stored"."""

import dataclasses
from typing import Annotated, Any, Literal

from neardex.cli.failures import WrongCallError
from neardex.cli.options import option
from neardex.errors import LimitError, SourceError


def _setting(metavar: str | None, help: str) -> Any:
    return option(metavar, help, section="Settings")


Hashes = Annotated[int | None, _setting("N", "The length of a signature. Default: 128.")]
StoredThreshold = Annotated[
    float | None, _setting("X", "The least similarity that counts, from 0 to 1. Default: 0.7.")
]
Bands = Annotated[int | None, _setting("N", "With --rows, in place of the chosen bands.")]
Rows = Annotated[int | None, _setting("N", "Hashes to a band.")]


@dataclasses.dataclass(frozen=True)
class TextSettings:
    num_hashes: Hashes = None
    k: Annotated[int | None, _setting("N", "Words, or characters, to a shingle. Default: 3.")] = (
        None
    )
    seed: Annotated[int | None, _setting("N", "Picks the hash functions. Default: 0.")] = None
    unit: Annotated[
        Literal["word", "char"] | None, _setting("word|char", "What --k counts. Default: word.")
    ] = None
    stop_symbols: Annotated[str | None, _setting("FILE", "Characters to leave out.")] = None
    stop_words: Annotated[str | None, _setting("FILE", "Words to leave out, one on a line.")] = None
    ignore: Annotated[
        list[str] | None, _setting("FILE", "A template that counts for nothing. Repeatable.")
    ] = None
    bag: Annotated[bool | None, _setting(None, "Count repeated shingles.")] = None
    passage_words: Annotated[
        int | None, _setting("N", "The fewest words that make a passage. Default: 9.")
    ] = None

    @property
    def files(self) -> list[str]:
        return list(filter(None, [self.stop_symbols, self.stop_words, *(self.ignore or ())]))

    def given(self) -> dict[str, Any]:
        """The library's keywords for the options that were given, with their files read."""
        given = dict(vars(self))
        if self.stop_symbols is not None:
            given["stop_symbols"] = "".join(
                _plain_text("--stop-symbols", self.stop_symbols).split()
            )
        if self.stop_words is not None:
            lines = _plain_text("--stop-words", self.stop_words).splitlines()
            given["stop_words"] = list(filter(None, map(str.strip, lines)))
        given["ignore"] = _texts("--ignore", self.ignore) if self.ignore else None
        return checked_settings(given)


@dataclasses.dataclass(frozen=True)
class IndexSettings(TextSettings):
    threshold: StoredThreshold = None
    bands: Bands = None
    rows: Rows = None
    store_text: Annotated[
        bool | None, _setting(None, "Keep the texts, for --exact, rebuild and reports.")
    ] = None
    passages: Annotated[
        bool | None, _setting(None, "Index passages too, for query --passages.")
    ] = None


def checked_settings(given: dict[str, Any]) -> dict[str, Any]:
    from neardex.settings import checked

    try:
        return checked(given)
    except LimitError as error:
        raise WrongCallError(str(error)) from None


def _plain_text(flag: str, path: str) -> str:
    return "\n".join(_texts(flag, [path], "text"))


def _texts(flag: str, paths: list[str], format: str | None = None) -> list[Any]:
    from neardex.sources import read
    from neardex.sources.text import ENCODING_ADVICE

    try:
        reading = read(*paths, format=format)
        texts = [text for _, text, _ in reading]
        if reading.missed:
            raise SourceError(reading.missed[0])
    except SourceError as error:
        # --encoding is about the documents, which may well have another than this file.
        reason = str(error).replace(ENCODING_ADVICE, "Save the file as UTF-8.")
        raise SourceError(f"{flag}: {reason}") from None
    return texts
