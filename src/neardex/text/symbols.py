"""Deciding which symbols are tokens, and joining URLs, which is step 4 of `scanner`."""

from typing import Any

import numpy as np

from neardex.jit import U8, U32, U64, helper
from neardex.text.characters import (
    CLASS_SHIFT,
    ONE,
    SPACE,
    SYMBOL,
    SYMBOL_TOKEN,
    TWO,
    WORD,
    ZERO,
    as_letter,
    class_of,
    code_point_of,
    look_up,
    u64,
)

# The `roles` table has one of these values for each code point. It says when a symbol is a token.
NEVER = 0  # Sentence punctuation, quotation marks and decoration.
ALWAYS = 1  # Emoji, currency signs and most mathematical symbols.
OPENING, CLOSING = 2, 3  # Brackets, which are always tokens too.
OPERATOR = 4  # A token, unless it is repeated to draw a line.
LIST_MARK = 5  # `+` and `#` are operators, except as markup at the start of a line.
QUOTE_MARK = 6  # `>` is a token, except where it quotes a line.
DASH = 7  # A token only as a minus sign.
ASTERISK = 8  # A token only as a multiplication sign.
NEGATION = 9  # `!` is a token only as the operator "not".
URL_MARK = 10  # `:` and `.` are never tokens, but `://`, `www.` and `data:` start a URL.
SHORTEST_RULE = u64(4)  # This many copies of an operator draw a line, such as `====`.
# These have 32 bits, so that vector instructions can compare more packed characters at once.
LOWEST_SYMBOL = np.uint32(SYMBOL << CLASS_SHIFT)
COMMA_TO_FULL_STOP = np.uint32(ord(",") ^ ord("."))  # The two differ in this one bit.
FULL_STOP = np.uint32(u64(ord(".")) | SYMBOL << CLASS_SHIFT)
LETTER_W = np.uint32(u64(ord("w")) | WORD << CLASS_SHIFT)
# These words are in the form in which `_word_before` returns them.
WWW = u64(int.from_bytes(b"www", "little"))
DATA = u64(int.from_bytes(b"data", "little"))


def _ascii_set(members: str) -> U8:
    """Make a row for `look_up` that has a 1 for each of these ASCII characters."""
    return np.array([chr(code_point) in members for code_point in range(128)], np.uint8)


LINE_BREAKS = _ascii_set("\n\v\f\r")
URL_PUNCTUATION = _ascii_set("!#$%&*+,-./:;=?@_~")
MEDIA_TYPE_PUNCTUATION = _ascii_set("+-./;=")
BASE64_PUNCTUATION = _ascii_set("+/=")


@helper
def _equals(character: Any, code_point: int) -> Any:
    return code_point_of(character) == u64(code_point)


@helper
def _is_digit(character: Any) -> Any:
    return code_point_of(character) - u64(ord("0")) < u64(10)


@helper
def _starts_line(chars: U32, start: Any, markup_end: Any) -> Any:
    """Tell whether only spaces and markup lie between the start of the line and `chars[start]`."""
    while start > markup_end and class_of(chars[start - ONE]) == SPACE:
        start -= ONE
        if look_up(LINE_BREAKS, chars[start]):
            return True
    return start == markup_end


@helper
def _table_row_end(chars: U32, start: Any, length: Any) -> Any:
    """Return the end of the line that starts with this `|` if it ends with one too, or else 0."""
    end = last = start
    while end < length and not look_up(LINE_BREAKS, chars[end]):
        last = last if class_of(chars[end]) == SPACE else end
        end += ONE
    return end if chars[last] == chars[start] else ZERO


@helper
def _is_minus(chars: U32, end: Any, length: Any, before: Any, roles: U8) -> Any:
    """Tell whether the dash that ends at `end`, and follows the character `before`, is a minus."""
    after = chars[end]
    if _equals(after, ord("=")):
        return True
    if WORD <= class_of(before) < SYMBOL_TOKEN:
        # This is a hyphen, as in "well-known" and "COVID-19", unless it is in a sum like "12-7".
        return _is_digit(before) and _is_digit(after)
    if class_of(after) != SPACE:
        role = look_up(roles, after)
        if class_of(after) != WORD or _is_digit(after):
            return _is_digit(after) or ALWAYS <= role <= OPENING or _equals(after, ord("."))
        # Before a letter, it is a minus in "= -x" and "(-x)", but not in "J.-P." or "(DNA)-based".
        follows_operator = class_of(before) == SYMBOL_TOKEN and look_up(roles, before) != CLOSING
        return class_of(before) == SPACE or follows_operator
    # A dash between spaces is punctuation unless a number follows, perhaps on the next quoted line.
    while end < length and (class_of(chars[end]) == SPACE or _equals(chars[end], ord(">"))):
        end += ONE
    return _is_digit(chars[end])


@helper
def _word_before(chars: U32, end: Any) -> Any:
    """Return the word that ends at `end` as a number, or 0 if there is none.

    Each of its last five letters takes one byte, which is enough to recognise a short ASCII word.
    """
    word = ZERO
    while end and class_of(chars[end - ONE]) == WORD and word < u64(2**32):
        end -= ONE
        word = (word << u64(8)) | min(code_point_of(chars[end]), u64(0xFF))
    return word


@helper
def _has_media_type(chars: U32, start: Any) -> Any:
    """Tell whether something like "image/png;base64," starts here, and data follows it.

    The type may be left out, but a date such as "12/05" or a plain word is no type.
    """
    end, has_slash = start, False
    while class_of(chars[end]) == WORD or look_up(MEDIA_TYPE_PUNCTUATION, chars[end]):
        has_slash |= _equals(chars[end], ord("/"))
        end += ONE
    is_absent = end == start or _equals(chars[start], ord(";"))
    is_type = is_absent or (has_slash and not _is_digit(chars[start]))
    return is_type and _equals(chars[end], ord(",")) and class_of(chars[end + ONE]) != SPACE


@helper
def _join_url(chars: U32, start: Any, scheme: int) -> Any:
    """If `chars[start]` is the colon of "://" or "data:", or the dot of "www.", join the URL.

    Returns:
        The index at which to go on looking for symbols.
    """
    word, after = _word_before(chars, start), chars[start + ONE]
    if _equals(chars[start], ord(":")):
        is_url = word != ZERO and _equals(after, ord("/")) and _equals(chars[start + TWO], ord("/"))
        is_data = word == DATA and scheme > 1 and _has_media_type(chars, start + ONE)
    else:
        is_url, is_data = word == WWW and class_of(after) == WORD, False
    if not (is_url or is_data):
        return start + ONE
    # The URL ends with its last letter or digit, so the punctuation of the sentence stays outside.
    # Base64 counts three symbols among its digits and its padding.
    i = end = start
    while class_of(chars[i]) == WORD or look_up(URL_PUNCTUATION, chars[i]):
        if class_of(chars[i]) == WORD or (is_data and look_up(BASE64_PUNCTUATION, chars[i])):
            end = i + ONE
        i += ONE
    for i in range(start, end):
        chars[i] = as_letter(chars[i])
    # A final slash is no token, since the URL means the same without it.
    return end + u64(end == start or _equals(chars[end], ord("/")))


@helper
def _flag_symbols(chars: U32, length: Any, flags: U8) -> None:
    """Set a flag for each symbol that needs a closer look, in a loop that can be vectorised.

    Most symbols in prose are commas and full stops, and only the dot of "www." matters among those.
    """
    flags[0] = class_of(chars[0]) == SYMBOL
    for i in range(ONE, length):
        is_symbol = np.uint32(chars[i] - LOWEST_SYMBOL) < LOWEST_SYMBOL
        is_prose = np.uint32(chars[i] | COMMA_TO_FULL_STOP) == FULL_STOP
        flags[i] = is_symbol & ((chars[i - ONE] == LETTER_W) | ~is_prose)
    flags[length] = 1  # This ends the search for the next flag.


@helper
def _next_flag(flag_groups: U64, start: Any) -> Any:
    """Return the index of the first flag that is set, from `start` on. It tests eight at a time."""
    group, skipped_bits = start >> u64(3), (start & u64(7)) << u64(3)
    flags = flag_groups[group] >> skipped_bits << skipped_bits
    while flags == ZERO:
        group += ONE
        flags = flag_groups[group]
    # Put a 1 in each byte below the lowest flag. Multiplying adds them up in the highest byte.
    ones = u64(0x0101010101010101)
    return (group << u64(3)) + ((((flags - ONE) & ~flags & ones) * ones) >> u64(56))


@helper
def mark_symbols(chars: U32, length: Any, roles: U8, scheme: int, flag_groups: U64) -> None:
    """Give the class SYMBOL_TOKEN to the symbols that are tokens, and make each URL one word.

    `flag_groups` is working space. Each of its items holds the flags of eight characters.
    """
    # A text without words is left for `join_symbols`, which keeps all of its punctuation.
    start = ZERO
    while start < length and class_of(chars[start]) < WORD:
        start += ONE
    if start == length:
        return
    chars[length] = ZERO  # This lets the rules look at the character after the last one.
    _flag_symbols(chars, length, flag_groups.view(np.uint8))
    end = markup_end = row_end = ZERO
    while True:
        start = _next_flag(flag_groups, end)
        if start >= length:
            return
        symbol, end = chars[start], start + ONE
        role = look_up(roles, symbol)
        if role == NEVER:
            continue
        if role == URL_MARK:
            end = _join_url(chars, start, scheme)
            continue

        # Copies of one symbol, as in "++", are judged together by what is on each side of them.
        while chars[end] == symbol:
            end += ONE
        copies, after = end - start, chars[end]
        before = u64(chars[start - ONE]) if start else ZERO
        precedes_equals = _equals(after, ord("="))
        if LIST_MARK <= role <= ASTERISK:
            is_markup = not precedes_equals if role == QUOTE_MARK else class_of(after) == SPACE
            if is_markup and _starts_line(chars, start, markup_end):
                markup_end = end
                continue

        has_right = class_of(after) == WORD or look_up(roles, after) == OPENING
        has_left = class_of(before) == WORD or look_up(roles, before) == CLOSING
        if role == DASH:
            is_token = copies == ONE and _is_minus(chars, end, length, before, roles)
        elif role == ASTERISK:
            # An emphasis mark touches a word on one side only, but an operator has equal sides.
            is_spaced = class_of(before) == SPACE and class_of(after) == SPACE
            is_token = copies <= TWO and (is_spaced or (has_left and has_right) or precedes_equals)
        elif role == NEGATION:
            opens = class_of(before) == SPACE or look_up(roles, before) == OPENING
            is_token = copies == ONE and (precedes_equals or (opens and has_right))
        elif _equals(symbol, ord("|")) and scheme > 1:
            # A table's `|` is in a row that has one at each end, or stands apart from its cells.
            if _starts_line(chars, start, markup_end):
                row_end = _table_row_end(chars, start, length)
            is_operator = copies == TWO or has_left or has_right or precedes_equals
            is_token = is_operator and start >= row_end
        else:
            is_token = role <= CLOSING or copies < SHORTEST_RULE
        if is_token:
            code_point = u64(ord("-")) if role == DASH else code_point_of(symbol)
            for i in range(start, end):
                chars[i] = code_point | (SYMBOL_TOKEN << CLASS_SHIFT)
