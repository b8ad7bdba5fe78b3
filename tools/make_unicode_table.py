"""Write src/neardex/text/unicode14.npz. Run this on Python 3.11, which has Unicode 14.

`neardex.text.scanner` describes the layout. The table is part of the stored format, because
any change to it changes signatures.
"""

import sys
import unicodedata
from pathlib import Path

import numpy as np

from neardex.text import scanner

# Default_Ignorable_Code_Point, which unicodedata does not expose.
IGNORABLE = (
    "00AD 034F 061C 115F-1160 17B4-17B5 180B-180F 200B-200F 202A-202E 2060-206F 3164 FE00-FE0F"
    " FEFF FFA0 FFF0-FFF8 1BCA0-1BCA3 1D173-1D17A E0000-E0FFF"
)
HAN = (
    "3005-3007 3021-3029 3031-303C 3040-30FF 31F0-31FF 3400-4DBF 4E00-9FFF A000-A48F F900-FAFF"
    " 1AFF0-1B16F 20000-3FFFF"
)
# Thai, Lao, Tibetan, Myanmar, Khmer, the Tai scripts, Balinese and Javanese.
UNSPACED = "0E00-109F 1780-17FF 1950-19DF 1A20-1AAF 1B00-1B7F A980-A9FF AA60-AADF"
# Code points assigned after Unicode 14 count as letters, except in the blocks kept for symbols.
SYMBOL_BLOCKS = "2000-2BFF 2E00-33FF FDD0-FDEF FFF0-FFFF 1CC00-1D2FF 1F000-1FFFF"


def parse_ranges(ranges: str) -> set[int]:
    """Return the code points in a list of hexadecimal ranges, such as "00AD 115F-1160"."""
    spans = [(part.split("-")[0], part.split("-")[-1]) for part in ranges.split()]
    return {point for low, high in spans for point in range(int(low, 16), int(high, 16) + 1)}


ignorable, han, unspaced, symbol_blocks = map(
    parse_ranges, (IGNORABLE, HAN, UNSPACED, SYMBOL_BLOCKS)
)


def decomposed_form(text: str) -> str:
    """Decompose, fold case and remove invisible characters, until nothing more changes."""
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    folded = "".join(char for char in folded if ord(char) not in ignorable)
    return text if folded == text else decomposed_form(folded)


def class_of(char: str) -> int:
    """Return the scanner's class for a character, which decides how it forms tokens."""
    category, point = unicodedata.category(char), ord(char)
    if char.isspace():
        return int(scanner.SPACE)
    if category[0] not in "LMN" and (category != "Cn" or point in symbol_blocks):
        return int(scanner.SYMBOL)
    if point in han and category[0] != "M":
        return int(scanner.HAN)
    if point in unspaced and category != "Nd":
        return int(scanner.UNSPACED)
    return int(scanner.WORD)


def compositions() -> dict[tuple[str, str], str]:
    """Map each pair of characters that NFC composes to the character that they become."""
    pairs = {}
    for char in map(chr, range(sys.maxunicode + 1)):
        parts = unicodedata.normalize("NFD", char)
        if len(parts) > 1 and unicodedata.normalize("NFC", char) == char:
            fields = unicodedata.decomposition(char).split()
            if fields:
                pairs[chr(int(fields[0], 16)), chr(int(fields[1], 16))] = char
            else:  # Hangul syllables compose by a rule, so Unicode lists no parts for them.
                pairs[unicodedata.normalize("NFC", parts[:-1]), parts[-1]] = char
    return pairs


def build() -> np.ndarray:
    """Build the whole table."""
    pairs = compositions()
    second_chars = {second for _, second in pairs}
    all_chars = list(map(chr, range(sys.maxunicode + 1)))
    ranks = sorted(set(map(unicodedata.combining, all_chars)))

    def encode(char: str) -> int:
        """Pack a character into the scanner's 32 bits."""
        return (
            ord(char)
            | ranks.index(unicodedata.combining(char)) << int(scanner.RANK_SHIFT)
            | int(scanner.COMPOSES) * (char in second_chars)
            | int(scanner.MARK) * (unicodedata.category(char)[0] == "M")
            | class_of(char) << int(scanner.CLASS_SHIFT)
        )

    # Build the hash table of the pairs that compose, with linear probing.
    slots = int(scanner.PAIR_SLOTS)
    triples = np.zeros((slots, 3), np.uint32)
    for (first, second), char in pairs.items():
        with np.errstate(over="ignore"):
            slot = int(scanner.pair_slot(np.uint64(ord(first)), np.uint64(ord(second))))
        while triples[slot, 0]:
            slot = (slot + 1) % slots
        triples[slot] = ord(first), ord(second), encode(char)

    # Build the entry for each code point, and the expansions that some entries point to.
    forms: list[int] = []
    expansions: list[int] = []
    for form in map(decomposed_form, all_chars):
        if len(form) == 1:
            forms.append(encode(form))
            continue
        forms.append(
            (len(all_chars) + triples.size + len(expansions))
            | len(form) << int(scanner.RANK_SHIFT)
            | int(scanner.EXPANDS) << int(scanner.CLASS_SHIFT)
        )
        expansions.extend(map(encode, form))
    return np.array([*forms, *triples.ravel(), *expansions], np.uint32)


if __name__ == "__main__":
    if unicodedata.unidata_version != "14.0.0":
        sys.exit(f"This Python has Unicode {unicodedata.unidata_version}; use Python 3.11.")
    # Most entries are one more than the entry before, so runs of equal steps make a small file.
    steps = np.diff(build(), prepend=np.uint32(0))
    starts = np.flatnonzero(np.diff(steps, prepend=~steps[:1]))
    np.savez_compressed(
        Path(scanner.__file__).with_name("unicode14.npz"),
        steps=steps[starts],
        repeats=np.diff(starts, append=len(steps)).astype(np.uint32),
    )
