"""The settings that an index is created with, and keeps."""

import dataclasses
import difflib
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict

from neardex import validation
from neardex.errors import InvalidTypeError, InvalidValueError, SettingsError
from neardex.limits import MAX_K, MAX_NUM_HASHES, SEEDS
from neardex.sketch.lsh import Banding
from neardex.text import encoding as texts
from neardex.text.encoding import Text

Unit = Literal["word", "char"]


class TextOptions(TypedDict, total=False):
    """The settings that decide how a text is read and signed. `None` means "not given"."""

    num_hashes: int | None
    k: int | None
    seed: int | None
    unit: Unit | None
    stop_symbols: Iterable[str] | None
    stop_words: Iterable[str] | None
    ignore: str | Iterable[Text] | None
    bag: bool | None
    passage_words: int | None


class Options(TextOptions, total=False):
    """All the settings."""

    threshold: float | None
    bands: int | None
    rows: int | None
    store_text: bool | None
    passages: bool | None


SIGNING = ("num_hashes", "k", "seed", "unit", "stop_symbols", "stop_words", "ignore", "bag")
FINGERPRINTING = ("passage_words", "stop_symbols", "ignore")
BANDING = ("threshold", "bands", "rows")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    threshold: float = 0.7
    num_hashes: int = 128
    k: int = 3
    seed: int = 0
    bands: int
    rows: int
    unit: Unit = "word"
    stop_symbols: str = ""
    stop_words: tuple[str, ...] = ()
    ignore: tuple[Text, ...] = ()
    bag: bool = False
    store_text: bool = False
    passages: bool = False
    passage_words: int = 9

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Settings":
        """Check `options`, and fill in the rest."""
        given = checked(options)
        if ("bands" in given) != ("rows" in given):
            raise InvalidValueError("Give both bands and rows, or neither.")
        if "bands" in given:
            banding = Banding(given["bands"], given["rows"])
            used = banding.bands * banding.rows
            available = given.setdefault("num_hashes", min(max(used, 128), MAX_NUM_HASHES))
            if used > available:
                raise InvalidValueError(
                    f"{banding.bands} bands of {banding.rows} rows need {used:,} hashes,"
                    f" but num_hashes is {available:,}."
                )
            given.setdefault("threshold", banding.lowest_threshold)
        else:
            given["bands"], given["rows"] = Banding.for_threshold(
                given.get("threshold", cls.threshold), given.get("num_hashes", cls.num_hashes)
            )
        return cls(**given)

    @property
    def banding(self) -> Banding:
        return Banding(self.bands, self.rows)

    def as_dict(self) -> dict[str, Any]:
        """Keywords for an index like this one: `Index(path, **settings.as_dict())`."""
        return dataclasses.asdict(self)

    def to_json(self) -> str:
        return json.dumps(self.as_dict())

    def changed(self, options: Mapping[str, Any]) -> "Settings":
        """These settings with `options` applied, and the bands chosen again if they must be."""
        given, kept = checked(options), self.as_dict()
        if given.keys() & {"bands", "rows"}:
            del kept["threshold"]
        if given.keys() & {*BANDING, "num_hashes"}:
            del kept["bands"], kept["rows"]
        return Settings.of(kept | given)

    def differ(self, other: "Settings", names: Iterable[str]) -> bool:
        return any(getattr(self, name) != getattr(other, name) for name in names)

    def require(self, given: Mapping[str, Any], mine: str, theirs: str, advice: str) -> None:
        """Raise, naming both values, if a checked setting in `given` is not the one here."""
        clashes = [name for name, value in given.items() if getattr(self, name) != value]
        if clashes:
            stored = ", ".join(
                f"{name}={validation.short_repr(getattr(self, name))}" for name in clashes
            )
            asked = ", ".join(f"{name}={validation.short_repr(given[name])}" for name in clashes)
            raise SettingsError(f"{mine} has {stored}, but {theirs} {asked}. {advice}")


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, each checked and in its one stored form."""
    for name in options.keys() - _CHECKS.keys():
        close = difflib.get_close_matches(name, _CHECKS, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(_CHECKS)}."
        raise InvalidTypeError(f"There is no setting {name!r}. {hint}")
    return {
        name: _CHECKS[name](name, value) for name, value in options.items() if value is not None
    }


def _unit(name: str, value: object) -> object:
    if value not in ("word", "char"):
        raise InvalidValueError(
            f'{name} must be "word" or "char", not {validation.short_repr(value)}.'
        )
    return value


def _strings(name: str, values: object) -> tuple[str, ...]:
    listed = list(validation.iterable(name, values, "str"))
    for value in listed:
        if not isinstance(value, str):
            raise validation.wrong_type(f"Each of {name}", "a str", value)
    return tuple(sorted(set(listed)))


def _symbols(name: str, values: object) -> str:
    symbols = _strings(name, list(values) if isinstance(values, str) else values)
    for symbol in symbols:
        if len(symbol) > 1:
            raise InvalidValueError(
                f"A stop symbol is one character, not {validation.short_repr(symbol)}."
                " Whole words go in stop_words."
            )
    return "".join(symbols)


def _templates(name: str, values: object) -> tuple[Text, ...]:
    listed = [values] if isinstance(values, str) else validation.iterable(name, values, "texts")
    decoded = map(texts.decode, sorted(set(map(texts.encode, listed))))
    return tuple(text if isinstance(text, str) else tuple(text) for text in decoded)


def _count(least: int, most: int) -> Callable[[str, object], int]:
    return lambda name, value: validation.integer(name, value, least, most)


_CHECKS: dict[str, Callable[[str, object], object]] = {
    "threshold": lambda name, value: validation.number(name, value, 1),
    "num_hashes": _count(1, MAX_NUM_HASHES),
    "k": _count(1, MAX_K),
    "seed": _count(*SEEDS),
    "bands": _count(1, MAX_NUM_HASHES),
    "rows": _count(1, MAX_NUM_HASHES),
    "unit": _unit,
    "stop_symbols": _symbols,
    "stop_words": _strings,
    "ignore": _templates,
    "bag": validation.boolean,
    "store_text": validation.boolean,
    "passages": validation.boolean,
    "passage_words": _count(1, MAX_K),
}
