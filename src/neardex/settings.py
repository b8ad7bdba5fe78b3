"""The settings that an index is created with, and keeps."""

import dataclasses
import difflib
import functools
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypedDict

from neardex import validation
from neardex.errors import InvalidTypeError, InvalidValueError, SettingsError
from neardex.ids import ID_TYPES, IdTypeName
from neardex.limits import LATEST_SCHEME, MAX_K, MAX_NUM_HASHES, SEEDS
from neardex.text import encoding
from neardex.text.encoding import Text
from neardex.validation import short_repr

RECALL = 0.9899  # 99%, rounded down so that 25 bands of 5 rows reach it at a similarity of 0.7.


class Banding(NamedTuple):
    """A way to cut a signature into bands. Documents that agree on a whole band are compared.

    Attributes:
        bands: The number of bands. More bands find more pairs, and take more space.
        rows: The number of hashes in each band. More rows let fewer unlike pairs through.
    """

    bands: int
    rows: int

    def chance(self, similarity: float) -> float:
        """Work out how likely a pair of documents is to be found.

        Args:
            similarity: The pair's Jaccard similarity, from 0 to 1.

        Returns:
            The probability that the two documents share at least one band.
        """
        return 1 - (1 - similarity**self.rows) ** self.bands

    def covers(self, threshold: float) -> bool:
        """Say whether these bands are good enough for a threshold.

        Args:
            threshold: A similarity, from 0 to 1.

        Returns:
            Whether they find 99% of the pairs with that similarity.
        """
        return self.chance(threshold) >= RECALL

    @property
    def lowest_threshold(self) -> float:
        """The lowest similarity, to two decimal places, at which 99% of pairs are found."""
        return next(step / 100 for step in range(101) if self.covers(step / 100))

    @classmethod
    def for_threshold(cls, threshold: float, num_hashes: int = 128) -> "Banding":
        """Choose the bands that an index with these settings would use.

        Args:
            threshold: The similarity, from 0 to 1, at which 99% of pairs must be found.
            num_hashes: The length of a signature.

        Returns:
            The banding with the most rows that still covers the threshold. If none does, it is
            the one that comes closest, with one row in each band.

        Raises:
            InvalidValueError: If an argument is out of range.
        """
        threshold = validation.number("threshold", threshold, 1)
        num_hashes = validation.integer("num_hashes", num_hashes, 1, MAX_NUM_HASHES)
        choices = (cls(num_hashes // rows, rows) for rows in range(num_hashes, 0, -1))
        return next((choice for choice in choices if choice.covers(threshold)), cls(num_hashes, 1))


Unit = Literal["word", "char"]


class TextOptions(TypedDict, total=False):
    """The settings that decide how a text is read and signed. `None` means "not given"."""

    num_hashes: int | None
    k: int | None
    seed: int | None
    unit: Unit | None
    symbols: bool | None
    fold: bool | None
    scheme: int | None
    stop_symbols: Iterable[str] | None
    stop_words: Iterable[str] | None
    ignore: str | Iterable[Text] | None
    match_ignored: bool | None
    bag: bool | None
    passage_words: int | None


class UntypedOptions(TextOptions, total=False):
    """All the settings but `id_type`, which decides the types of an index's arguments."""

    threshold: float | None
    bands: int | None
    rows: int | None
    store_text: bool | None
    passages: bool | None
    partition_by: str | None
    indexed: str | Iterable[str] | None


class Options(UntypedOptions, total=False):
    """All the settings."""

    id_type: IdTypeName | None


SIGNATURE_SETTINGS = TextOptions.__annotations__.keys() - {"passage_words"}
SKETCH_SETTINGS = (*TextOptions.__annotations__, "passages")
BAND_SETTINGS = ("threshold", "bands", "rows")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings that an index stores. Each is also a keyword of `Index`.

    Attributes:
        threshold: The lowest similarity, from 0 to 1, that counts as a match by default.
        num_hashes: The length of a signature. More hashes give more precise estimates.
        k: The number of consecutive tokens in a shingle.
        seed: Chooses the hash functions.
        bands: The number of bands that a signature is cut into. See `Banding`.
        rows: The number of hashes in each band.
        unit: Whether a token is a `"word"` or a `"char"`.
        symbols: Whether operators, signs, brackets and emoji are tokens, and a URL is one token.
        fold: Whether spelling variants, such as a letter with and without its accent, are equal.
        scheme: The version of the rules for tokens. It is 1 in an index made by 0.1.0 or 0.2.0.
        stop_symbols: Characters that are deleted before a text is split into tokens.
        stop_words: Words or phrases that are left out.
        ignore: Boilerplate to ignore, such as a footer or a system prompt.
        match_ignored: Whether a text that is nothing but ignored boilerplate matches its copies.
        bag: Whether a shingle that is repeated counts each time.
        store_text: Whether the texts are kept, which exact scores and most rebuilds need.
        passages: Whether passages are indexed too, for `Index.find_passages`.
        passage_words: The fewest words in a shared passage that is sure to be found.
        id_type: Whether ids are of the type `"str"`, `"int"` or `"uuid"`.
        partition_by: A metadata key, or None. Documents match only others with the same value.
        indexed: The metadata keys by which documents can be found without reading the others.
        has_groups: Whether `Index.assign` has been used. Unlike the others, this is no keyword.
    """

    threshold: float = 0.7
    num_hashes: int = 128
    k: int = 3
    seed: int = 0
    bands: int
    rows: int
    unit: Unit = "word"
    symbols: bool = True
    fold: bool = True
    scheme: int = LATEST_SCHEME
    stop_symbols: str = ""
    stop_words: tuple[str, ...] = ()
    ignore: tuple[Text, ...] = ()
    match_ignored: bool = True
    bag: bool = False
    store_text: bool = False
    passages: bool = False
    passage_words: int = 9
    id_type: IdTypeName = "str"
    partition_by: str | None = None
    indexed: tuple[str, ...] = ()
    has_groups: bool = dataclasses.field(default=False, compare=False, repr=False)

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Settings":
        """Make the settings of a new index.

        Args:
            options: Settings by name. One that is missing, or None, gets its default.

        Returns:
            All the settings, with bands chosen for the threshold unless they were given.

        Raises:
            InvalidTypeError: If a name is unknown, or a value has the wrong type.
            InvalidValueError: If a value is out of range, or the bands do not fit the signature.
        """
        given = check_options(options)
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
        """The bands and rows, as a `Banding`."""
        return Banding(self.bands, self.rows)

    @functools.cached_property
    def indexed_keys(self) -> tuple[str, ...]:
        """The keys in `indexed`, and the partition key, which is always indexed."""
        if self.partition_by is None or self.partition_by in self.indexed:
            return self.indexed
        return (*self.indexed, self.partition_by)

    def ignoring(self, passages: Iterable[Text]) -> "Settings":
        """Return these settings with more passages in `ignore`.

        Args:
            passages: The texts to ignore, besides those that are ignored already.

        Returns:
            The new settings.
        """
        return dataclasses.replace(self, ignore=(*self.ignore, *passages))

    def as_dict(self) -> dict[str, Any]:
        """Return the keywords for an index like this one: `Index(path, **settings.as_dict())`."""
        return {name: value for name, value in dataclasses.asdict(self).items() if name in _CHECKS}

    def to_json(self) -> str:
        """Return the settings in the form in which an index stores them."""
        return json.dumps(dataclasses.asdict(self))

    def with_groups(self, has_groups: bool = True) -> "Settings":
        """Return a copy with another value of `has_groups`.

        Args:
            has_groups: The new value.
        """
        return dataclasses.replace(self, has_groups=has_groups)

    def with_changes(self, options: Mapping[str, Any]) -> "Settings":
        """Work out what `Index.rebuild` would make of these settings.

        Args:
            options: The settings to change, by name.

        Returns:
            New settings. The bands are chosen again if the threshold or `num_hashes` is given.

        Raises:
            InvalidTypeError, InvalidValueError: As `from_options` does.
        """
        given, kept = check_options(options), self.as_dict()
        if given.keys() & {"bands", "rows"}:
            del kept["threshold"]
        if given.keys() & {*BAND_SETTINGS, "num_hashes"}:
            del kept["bands"], kept["rows"]
        return Settings.from_options(kept | given).with_groups(self.has_groups)


def settings_differ(a: Settings, b: Settings, names: Iterable[str]) -> bool:
    return a is not b and any(getattr(a, name) != getattr(b, name) for name in names)


def require_settings(
    stored: Settings, expected: Mapping[str, Any], index_name: str, expected_by: str, advice: str
) -> None:
    """Raise, showing both values, if any of the checked options in `expected` is not as stored."""
    clashes = [name for name, value in expected.items() if getattr(stored, name) != value]
    if clashes:
        actual = ", ".join(f"{name}={short_repr(getattr(stored, name))}" for name in clashes)
        wanted = ", ".join(f"{name}={short_repr(expected[name])}" for name in clashes)
        raise SettingsError(f"{index_name} has {actual}, but {expected_by} {wanted}. {advice}")


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Check the options that are not None, and return them in the form in which they are stored."""
    for name in options.keys() - _CHECKS.keys():
        close = difflib.get_close_matches(name, _CHECKS, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(_CHECKS)}."
        raise InvalidTypeError(f"There is no setting {name!r}. {hint}")
    return {
        name: _CHECKS[name](name, value) for name, value in options.items() if value is not None
    }


def _partition_key(name: str, value: object) -> str | None:
    """None would mean that the setting is not given, so an empty string turns partitions off."""
    if not isinstance(value, str):
        raise validation.wrong_type(name, "a metadata key, as a str", value)
    return value or None


def _indexed_keys(name: str, keys: object) -> tuple[str, ...]:
    """As for the partition key, an empty string stands for no key."""
    return tuple(filter(None, _strings(name, [keys] if isinstance(keys, str) else keys)))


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
                f"A stop symbol is one character, not {short_repr(symbol)}."
                " Whole words go in stop_words."
            )
    return "".join(symbols)


def _ignored_texts(name: str, values: object) -> tuple[Text, ...]:
    listed = [values] if isinstance(values, str) else validation.iterable(name, values, "texts")
    decoded = map(encoding.decode, sorted(set(map(encoding.encode, listed))))
    return tuple(text if isinstance(text, str) else tuple(text) for text in decoded)


def _integer(minimum: int, maximum: int) -> Callable[[str, object], int]:
    return lambda name, value: validation.integer(name, value, minimum, maximum)


_CHECKS: dict[str, Callable[[str, object], object]] = {
    "threshold": lambda name, value: validation.number(name, value, 1),
    "num_hashes": _integer(1, MAX_NUM_HASHES),
    "k": _integer(1, MAX_K),
    "seed": _integer(*SEEDS),
    "bands": _integer(1, MAX_NUM_HASHES),
    "rows": _integer(1, MAX_NUM_HASHES),
    "unit": lambda name, value: validation.choice(name, value, ("word", "char")),
    "symbols": validation.boolean,
    "fold": validation.boolean,
    "scheme": _integer(1, LATEST_SCHEME),
    "match_ignored": validation.boolean,
    "stop_symbols": _symbols,
    "stop_words": _strings,
    "ignore": _ignored_texts,
    "bag": validation.boolean,
    "store_text": validation.boolean,
    "passages": validation.boolean,
    "passage_words": _integer(1, MAX_K),
    "id_type": lambda name, value: validation.choice(name, value, ID_TYPES),
    "partition_by": _partition_key,
    "indexed": _indexed_keys,
}
