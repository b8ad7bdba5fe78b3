"""Write src/neardex/text/rules14.npz, the data for the `symbols` and `fold` settings.

Run `python -m tools.make_rule_tables` on Python 3.11, which has Unicode 14. The modules `symbols`
and `folding` describe the two tables. They are part of the stored format, because any change to
them changes signatures. The scanner consults them after normalisation, so they list only lower-case
NFKC forms.
"""

import sys
import unicodedata
from pathlib import Path

import numpy as np

from neardex.text import scanner
from tools.make_unicode_table import parse_ranges, symbol_blocks

# The last entry of each table stands for all the higher code points, so it must be a neutral one.
ROLE_COUNT, FOLD_COUNT = 0x20000, 0x2001

SPECIAL_ROLES = {
    # Chinese and Japanese use corner and angle brackets as quotation marks.
    scanner.NEVER: "「」『』《》〈〉〝〞〟‚„⹂`■□▪▫●○◦◆◇►▸\ufffc\ufffd",
    scanner.ALWAYS: "%‰‱٪§′‽〰〽",
    scanner.OPERATOR: "&/\\@^|~=<",
    scanner.LIST_MARK: "+#",
    scanner.QUOTE_MARK: ">",
    scanner.DASH: "-\u2010\u2012\u2013\u2212",
    scanner.ASTERISK: "*",
    scanner.NEGATION: "!",
    scanner.URL_MARK: ":.",
}
BOX_DRAWING = parse_ranges("2500-259F")

# Accents, Hebrew points, Arabic vowel marks and tatweel, and Syriac points.
OPTIONAL_MARKS = parse_ranges(
    "0300-036F 0483-0487 0591-05C7 0610-061A 0640 064B-065F 0670 06D6-06ED 0730-074A 08D3-08FF"
    " 1AB0-1AFF 1DC0-1DFF"
)
# These Vietnamese letters keep their marks. Without them, a great many of its words would be equal.
VIETNAMESE = parse_ranges("01A1 01B0 1EA0-1EF1 1EF4-1EF9")
# The variants that removing the accents of Latin and Greek letters does not cover. Other Cyrillic
# letters with marks, such as й and ї, are letters in their own right.
VARIANTS = {
    "ae": "æ",
    "d": "đ",
    "h": "ħ",
    "i": "ı",
    "l": "ł",
    "o": "ø",
    "oe": "œ",
    "t": "ŧ",
    "е": "ёѐ",
    "и": "ѝ",
    "\N{ARABIC LETTER ALEF}": "\u0622\u0623\u0625\u0671",
    "\N{ARABIC LETTER HEH}": "\u0629\u06c0",
    "\N{ARABIC LETTER KAF}": "\u06a9",
    "\N{ARABIC LETTER YEH}": "\u0649\u06cc",
}

SCRIPTS = {
    "LATIN": scanner.LATIN,
    "CYRILLIC": scanner.CYRILLIC,
    "GREEK": scanner.GREEK,
}
# Each group holds letters that can pass for one another. Where a script has two letters in a
# group, the first is the one to write. In the second list, some are alike only as capitals.
IDENTICAL = "aа cс dԁ eе iі jј lӏ oоο pр qԛ sѕ wԝ xх yу"
SIMILAR = "aаα bвβ cс dԁ eеε hнηһ iіι jјϳ kкκ lӏ mм oоο pрρ qԛ sѕ tтτ uυ vνѵ wԝ xхχ yуү zζ"


def role_of(char: str) -> int:
    """Return the role that decides when a character is a token."""
    category = unicodedata.category(char)
    for role, chars in SPECIAL_ROLES.items():
        if char in chars:
            return role
    if category in ("Ps", "Pe"):
        return scanner.OPENING if category == "Ps" else scanner.CLOSING
    # Emoji that are newer than Unicode 14 lie in the blocks that it kept for symbols.
    is_symbol = category[0] == "S" or (category == "Cn" and ord(char) in symbol_blocks)
    return scanner.ALWAYS if is_symbol and ord(char) not in BOX_DRAWING else scanner.NEVER


def script_of(char: str) -> int:
    """Return the script of a Latin, Cyrillic or Greek letter, and 0 for any other character."""
    return SCRIPTS.get(unicodedata.name(char, "").partition(" ")[0], 0) if char.isalpha() else 0


def plain_form(char: str) -> str:
    """Return what `char` is folded to: one character, two for a ligature, or none."""
    category = unicodedata.category(char)
    if ord(char) in OPTIONAL_MARKS and category in ("Mn", "Lm"):
        return ""
    if category == "Nd":
        return str(unicodedata.decimal(char))
    if script_of(char) in (scanner.LATIN, scanner.GREEK) and ord(char) not in VIETNAMESE:
        char = unicodedata.normalize("NFD", char)[0]
    return next((plain for plain, variants in VARIANTS.items() if char in variants), char)


def build_roles() -> np.ndarray:
    """Build the scanner's `roles` table."""
    return np.array([*map(role_of, map(chr, range(ROLE_COUNT - 1))), scanner.NEVER], np.uint8)


def build_folds() -> np.ndarray:
    """Build the scanner's `folds` table."""
    folds = np.zeros((scanner.LOOK_ALIKES + len(SCRIPTS), FOLD_COUNT), np.uint32)
    for point, char in enumerate(map(chr, range(FOLD_COUNT))):
        if (plain := plain_form(char)) != char:
            folds[scanner.PLAIN, point] = ord(plain[0]) if plain else scanner.DROPPED
            folds[scanner.SECOND_LETTER, point] = ord(plain[1]) if len(plain) > 1 else 0
        folds[scanner.SCRIPT, point] = script = script_of(char)
        # A digit, for example, is at home in a word of any script.
        folds[[scanner.RESEMBLES, scanner.IDENTICAL], point] = script or scanner.ANY_SCRIPT
    for row, groups in ((scanner.IDENTICAL, IDENTICAL), (scanner.RESEMBLES, SIMILAR)):
        for group in groups.split():
            folds[row, list(map(ord, group))] = sum(set(map(script_of, group)))
    for group in SIMILAR.split():
        for row, script in enumerate(SCRIPTS.values(), scanner.LOOK_ALIKES):
            native = [ord(char) for char in group if script_of(char) == script]
            foreign = [ord(char) for char in group if script_of(char) != script]
            if native:
                folds[row, foreign] = native[0]
    return folds


if __name__ == "__main__":
    if unicodedata.unidata_version != "14.0.0":
        sys.exit(f"This Python has Unicode {unicodedata.unidata_version}; use Python 3.11.")
    np.savez_compressed(
        Path(scanner.__file__).with_name("rules14.npz"), roles=build_roles(), folds=build_folds()
    )
