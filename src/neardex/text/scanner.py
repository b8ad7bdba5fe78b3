"""The tokenizer's kernel, `scan`, which turns UTF-8 texts into one hash for each token.

Signatures are stored, so the tokens must not depend on the version of Python. The kernel therefore
reads Unicode 14 from its own table, `unicode14.npz`, and the data for the `symbols` and `fold`
settings from `rules14.npz`. It also does its own normalisation, so that it can track each
character's offset in the original text.

`scan`, at the end of this file, takes each text through these steps:

1. `decompose` decodes the UTF-8, folds case and decomposes the characters (NFKD).
2. `compose` composes them again (NFKC) and removes stop symbols.
3. With `fold`, `fold_letters` and `fold_look_alikes` make spelling variants equal.
4. With `symbols`, `mark_symbols` decides which symbols are tokens, and joins each URL into a word.
5. `split_units` finds and hashes the *units*. A unit is a word, a symbol that is a token, or a
   single character of a script that is written without spaces.
6. The units become tokens: stop words are dropped, and the rest may be split into characters or
   grouped into windows. Passage search skips this step and uses the units themselves.

An index keeps the rules that it was created with, which its `scheme` setting names. Scheme 2
differs from scheme 1 in three ways: a table's `|` is no token, a `data:` URI counts as a URL, and a
gap in a script without spaces is no boundary.

The steps share these working arrays:

- `chars` holds the normalised characters, packed as described below.
- `origins` holds the offset of each of those characters in the original text. It is empty
  when the offsets are not needed, which saves time and memory.
- `starts` and `ends` hold the range of `chars` that each unit or token covers.
- `hashes` holds the hash of each unit or token.

Indices are unsigned, because numba tests a signed index for being negative at every access.
"""

from typing import Any

import numpy as np

from neardex.jit import I64, U8, U32, U64, helper, kernel, u64

ZERO, ONE, TWO = u64(0), u64(1), u64(2)

# A character is packed into 32 bits:
#   bits 0-20   its code point
#   bits 21-26  the rank of its canonical combining class, which orders accents (0 for a letter)
#   bit 27      set if it may combine with an earlier character
#   bit 28      set if it is a combining mark
#   bits 29-31  its class
CODE_POINT = u64(0x1FFFFF)
RANK_SHIFT, RANK_MASK = u64(21), u64(63)
COMPOSES = u64(1 << 27)
MARK = u64(1 << 28)
CLASS_SHIFT = u64(29)

# The classes. Units are made of those from WORD up, which are the ones with bit 31 set.
SPACE, SYMBOL = u64(0), u64(1)
EXPANDS = u64(3)  # This class occurs only in the Unicode table.
WORD = u64(4)
HAN = u64(5)  # Han, kana and Yi, in which each character is a token.
UNSPACED = u64(6)  # Scripts such as Thai, with several characters to a word but no spaces.
SYMBOL_TOKEN = u64(7)  # A symbol that is a token. Only `mark_symbols` gives this class.

HASH_MULTIPLIER = u64(0x9E3779B97F4A7C15)


@helper
def rank_of(character: Any) -> Any:
    return (u64(character) >> RANK_SHIFT) & RANK_MASK


@helper
def class_of(character: Any) -> Any:
    return u64(character) >> CLASS_SHIFT


@helper
def code_point_of(character: Any) -> Any:
    return u64(character) & CODE_POINT


@helper
def as_letter(character: Any) -> Any:
    """Give a character, or a bare code point, the class WORD."""
    return code_point_of(character) | (WORD << CLASS_SHIFT)


@helper
def look_up(row: Any, character: Any) -> Any:
    """Return a character's entry in a row whose last entry stands for all higher code points."""
    return np.int64(row[min(code_point_of(character), u64(len(row)) - ONE)])


@helper
def copy_origin(origins: U32, target: Any, source: Any) -> None:
    if len(origins):
        origins[target] = origins[source]


# Steps 1 and 2: decoding, case folding and NFKC normalisation

# The Unicode table is one array with three parts:
# 1. For each code point, its normalised character. If it normalises to several characters or to
#    none, the entry has the class EXPANDS. Its code point bits then say where in the table those
#    characters are, and its rank bits say how many there are.
# 2. A hash table of the pairs that compose. Each slot is (first, second, composed character).
# 3. The characters that the EXPANDS entries point to.
PAIR_TABLE_START, PAIR_BITS = u64(0x110000), u64(15)
PAIR_SLOTS = u64(1 << 15)
LONGEST_EXPANSION = u64(18)
LONGEST_MARK_RUN = u64(30)  # Unicode's stream-safe limit, which keeps reordering linear in time.

TOKEN_LIST = u64(0xFF)  # Starts a list of tokens and ends each token. UTF-8 never has this byte.
EMPTY_TOKEN = u64(0x110000)  # Stands for an empty string in a list of tokens.


@helper
def pair_slot(first: Any, second: Any) -> Any:
    """Return the slot of the pair table at which the search for two code points starts."""
    return (((first << RANK_SHIFT) | second) * HASH_MULTIPLIER) >> (u64(64) - PAIR_BITS)


@helper
def decompose(
    data: U8, position: Any, end: Any, table: U32, scheme: int, stop_symbols: U8,
    chars: U32, origins: U32,
) -> Any:  # fmt: skip
    """Decode, fold and decompose the text `data[position:end]` into `chars` and `origins`.

    A list of tokens is only decoded. All its characters get the class WORD, and a SPACE follows
    each token.

    Returns:
        The number of characters, or `len(chars)` if they do not fit; whether they need `compose`;
        and the set of classes, one bit for each, that the characters beyond ASCII became.
    """
    is_token_list = position < end and data[position] == TOKEN_LIST
    position += u64(is_token_list)
    capacity = u64(len(chars)) - LONGEST_EXPANSION - TWO
    length = origin = all_bits = classes = ZERO
    highest_byte = np.uint8(0)
    for i in range(position, end):
        highest_byte = max(highest_byte, data[i])
    while position < end:
        code_point = u64(data[position])
        # The fast path: in a run of ASCII, each byte becomes exactly one character.
        if code_point < u64(0x80) and not is_token_list:
            run_end = end if highest_byte < 0x80 else position + ONE
            while run_end < end and data[run_end] < 0x80:
                run_end += ONE
            run = run_end - position
            for i in range(run):
                chars[length + i] = table[data[position + i]]
            if len(origins):
                for i in range(run):
                    origins[length + i] = origin + i
            position, length, origin = run_end, length + run, origin + run
            continue
        position += ONE
        if length + (end - position) >= capacity:
            return u64(len(chars)), False, ZERO
        # End a token of a list.
        if code_point == TOKEN_LIST:
            if length == ZERO or chars[length - ONE] == ZERO:
                chars[length] = as_letter(EMPTY_TOKEN)
                length += ONE
            chars[length] = ZERO
            length += ONE
            continue
        # Decode the remaining bytes of a UTF-8 sequence.
        if code_point >= u64(0x80):
            extra_bytes = ONE + u64(code_point >= u64(0xE0)) + u64(code_point >= u64(0xF0))
            code_point &= u64(0x3F) >> extra_bytes
            sequence_end = min(position + extra_bytes, end)
            while position < sequence_end:
                code_point = (code_point << u64(6)) | (u64(data[position]) & u64(0x3F))
                position += ONE
        if is_token_list:
            chars[length] = as_letter(code_point)
            length += ONE
            continue
        # Look up the normalised form, which is `table[entry : entry + count]`.
        entry, count = min(code_point, PAIR_TABLE_START - ONE), ONE
        if len(stop_symbols) and stop_symbols[entry]:
            # `compose` would be too late to remove a symbol like №, which becomes two letters.
            count = ZERO
        elif class_of(table[entry]) == EXPANDS:
            entry, count = code_point_of(table[entry]), rank_of(table[entry])
        # Append it, keeping combining marks in order of rank with an insertion sort.
        for i in range(entry, entry + count):
            character = u64(table[i])
            all_bits |= character
            classes |= ONE << class_of(character)
            # A line may be broken between a Thai letter and its mark, which must be joined again.
            if character & MARK and class_of(character) == UNSPACED and scheme > 1:
                while length and class_of(chars[length - ONE]) == SPACE:
                    length -= ONE
            insert_at, rank = length, rank_of(character)
            while rank and insert_at and length - insert_at < LONGEST_MARK_RUN:
                if rank_of(chars[insert_at - ONE]) <= rank:
                    break
                chars[insert_at] = chars[insert_at - ONE]
                insert_at -= ONE
            chars[insert_at] = character
            if len(origins):
                origins[length] = origin
            length += ONE
        origin += ONE
    if len(origins):
        origins[length] = origin
    return length, all_bits & (COMPOSES | MARK) != ZERO, classes


@helper
def compose(chars: U32, origins: U32, length: Any, table: U32, stop_symbols: U8) -> Any:
    """Compose `chars[:length]` in place, remove the stop symbols, and return the new length."""
    kept = starter = ZERO  # `starter` is the index of the last kept character of rank 0.
    for i in range(length):
        character = u64(chars[i])
        # Combine the character with the starter, unless a mark between the two prevents that.
        if kept and character & COMPOSES:
            previous_rank = rank_of(chars[kept - ONE])
            if previous_rank == ZERO or previous_rank < rank_of(character):
                first, second = code_point_of(chars[starter]), character & CODE_POINT
                slot = pair_slot(first, second)
                entry = PAIR_TABLE_START + slot * u64(3)
                while table[entry] and (table[entry] != first or table[entry + ONE] != second):
                    slot = (slot + ONE) % PAIR_SLOTS
                    entry = PAIR_TABLE_START + slot * u64(3)
                if table[entry]:
                    chars[starter] = table[entry + TWO]
                    continue
        # A mark that follows no letter, such as a keycap or a lone accent, counts as a symbol.
        if character & MARK and (kept == ZERO or class_of(chars[kept - ONE]) < WORD):
            character = (character & ~(u64(7) << CLASS_SHIFT)) | (SYMBOL << CLASS_SHIFT)
        if rank_of(character) == ZERO:
            starter = kept
        chars[kept] = character
        copy_origin(origins, kept, i)
        kept += ONE
    copy_origin(origins, kept, length)
    # Remove the stop symbols.
    if len(stop_symbols):
        length, kept = kept, ZERO
        for i in range(length):
            chars[kept] = chars[i]
            copy_origin(origins, kept, i)
            kept += u64(stop_symbols[code_point_of(chars[i])] == 0)
        copy_origin(origins, kept, length)
    return kept


# Step 3: making spelling variants equal

# The `folds` table has these rows, each with an entry for the lowest few thousand code points.
PLAIN = 0  # The letter without its optional marks, `DROPPED`, or 0 if it stays as it is.
SECOND_LETTER = 1  # The second letter of a ligature, such as the e of œ, or else 0.
SCRIPT = 2  # The letter's script, or 0 if that is none of the three below.
RESEMBLES = 3  # The set of scripts that have a letter like this one, in at least one letter case.
IDENTICAL = 4  # The set of scripts that have a letter which looks the same in both cases.
LOOK_ALIKES = 5  # This row and the next two hold the similar Latin, Cyrillic and Greek letter.
DROPPED = 1
LATIN, CYRILLIC, GREEK = 1, 2, 4  # Each script is one bit, so that a set of them is one number.
ANY_SCRIPT = LATIN | CYRILLIC | GREEK


@helper
def fold_letters(chars: U32, origins: U32, length: Any, folds: U32, stop_symbols: U8) -> Any:
    """Replace each letter of `chars[:length]` with its plain form, and drop the optional marks.

    Returns:
        The new length, the set of scripts that the text uses, and the number of its ligatures.
    """
    plain_forms, letter_scripts = folds[PLAIN], folds[SCRIPT]
    kept, scripts, ligatures = ZERO, np.int64(0), ZERO
    for i in range(length):
        character = u64(chars[i])
        if class_of(character) == WORD:
            plain = look_up(plain_forms, character)
            if plain:
                if plain == DROPPED or (len(stop_symbols) and stop_symbols[plain]):
                    continue
                if look_up(folds[SECOND_LETTER], character):
                    ligatures += ONE  # `expand_ligatures` replaces it.
                else:
                    character = as_letter(plain)
            scripts |= look_up(letter_scripts, character)
        chars[kept] = character
        copy_origin(origins, kept, i)
        kept += ONE
    copy_origin(origins, kept, length)
    return kept, scripts, ligatures


@helper
def expand_ligatures(chars: U32, origins: U32, length: Any, ligatures: Any, folds: U32) -> None:
    """Replace each ligature with its two letters, working backwards so that nothing is lost."""
    copy_origin(origins, length + ligatures, length)
    i = length
    while ligatures:
        i -= ONE
        character = u64(chars[i])
        second = look_up(folds[SECOND_LETTER], character)
        if second:
            chars[i + ligatures] = as_letter(second)
            copy_origin(origins, i + ligatures, i)
            character = as_letter(look_up(folds[PLAIN], character))
            ligatures -= ONE
        chars[i + ligatures] = character
        copy_origin(origins, i + ligatures, i)


@helper
def has_several(scripts: Any) -> Any:
    return scripts & (scripts - 1) != 0


@helper
def _read_scripts(chars: U32, start: Any, length: Any, folds: U32, after_mixed: Any) -> Any:
    """Examine the word that starts at `chars[start]`. If none starts there, it is an empty word.

    Returns:
        The end of the word, the scripts that it uses, and the scripts in which it could be written.
    """
    end, used, resembles, identical = start, np.int64(0), np.int64(ANY_SCRIPT), np.int64(ANY_SCRIPT)
    while end < length and class_of(chars[end]) == WORD:
        used |= look_up(folds[SCRIPT], chars[end])
        resembles &= look_up(folds[RESEMBLES], chars[end])
        identical &= look_up(folds[IDENTICAL], chars[end])
        end += ONE
    # A word in one script is probably genuine, so only identical letters put it in doubt. That is
    # not so `after_mixed`, when the last word of a certain script had letters of another.
    return end, used, resembles if after_mixed or has_several(used) else identical


@helper
def _respell_words(
    chars: U32, start: Any, stop: Any, folds: U32, context: Any, after_mixed: Any, only_mixed: Any
) -> None:
    """Write the words of `chars[start:stop]` in the script `context`, where that is possible.

    A word that mixes scripts and does not fit `context` takes the first script that it can. With
    `only_mixed`, the words that use a single script are left alone. `after_mixed` is passed on to
    `_read_scripts`.
    """
    while start < stop:
        end, used, possible = _read_scripts(chars, start, stop, folds, after_mixed)
        choices = possible & context
        if has_several(used):
            choices = choices or possible
        elif only_mixed:
            choices = 0
        if choices and used:
            row = LOOK_ALIKES + ((choices & -choices) >> 1)
            for i in range(start, end):
                letter = look_up(folds[row], chars[i])
                if letter:
                    chars[i] = as_letter(letter)
        start = end + ONE


@helper
def fold_look_alikes(chars: U32, length: Any, folds: U32) -> None:
    """Replace letters that stand in for the letters of another script.

    Most words can be written in only one script. The others, such as "a" and "cop", could be Latin
    or Cyrillic, and follow the nearest certain word on each side if those two agree. At either end
    of the text there is only one such word, and it must itself be mixed to change a word that is
    not.
    """
    start = pending = ZERO  # The words from `pending` onwards are waiting for a certain word.
    previous, previous_is_mixed = np.int64(ANY_SCRIPT), False
    while start <= length + ONE:
        end, used, possible = _read_scripts(chars, start, length, folds, previous_is_mixed)
        is_mixed = has_several(used)
        # The last round reads an empty word beyond the text, which settles the words still waiting.
        if start > length or (possible and not has_several(possible)):
            at_edge = previous == ANY_SCRIPT or possible == ANY_SCRIPT
            only_mixed = at_edge and not (is_mixed or previous_is_mixed)
            stop, context = min(end, length), previous & possible
            _respell_words(chars, pending, stop, folds, context, previous_is_mixed, only_mixed)
            pending, previous, previous_is_mixed = end + ONE, possible, is_mixed
        start = end + ONE


# Step 4: deciding which symbols are tokens, and joining URLs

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


# Steps 5 and 6: finding and hashing units, and making tokens of them

WINDOW_CHARS = u64(7)  # The number of characters in a token of an UNSPACED script.
PHRASE_MULTIPLIER = u64(0xD6E8FEB86659FD93)


@helper
def _update_hash(state: Any, character: Any, multiplier: Any) -> Any:
    """Add a character's code point to a running hash. A multiplier of 0 starts a new hash."""
    return state * multiplier + (u64(character) | ~CODE_POINT)


@helper
def split_units(chars: U32, length: Any, ends: U32, hashes: U64) -> Any:
    """Write the end and the hash of each unit in `chars[:length]`, and return how many there are.

    The loop has no branches, because the processor cannot predict where words end. It writes a
    hash and an end for every character, and advances `count` only when a unit is complete. If
    `ends` is empty, it writes only the hashes.
    """
    chars[length] = ZERO
    count = state = word_continues = ZERO
    character = u64(chars[0])
    in_word = u64(class_of(character) == WORD)
    for i in range(ONE, length + ONE):
        next_character = u64(chars[i])
        state = _update_hash(state, character, HASH_MULTIPLIER * word_continues)
        hashes[count] = state
        if len(ends):
            ends[count] = i
        next_in_word = u64(class_of(next_character) == WORD)
        word_continues = in_word & next_in_word
        count += (character >> u64(31)) - word_continues  # Bit 31 is set inside any unit.
        character, in_word = next_character, next_in_word
    return count


@helper
def join_symbols(chars: U32, origins: U32, length: Any) -> Any:
    """Turn a text that has no words into one word, so that it matches only its own copies.

    Whitespace is removed at both ends, and each run of it elsewhere becomes one space. Returns the
    new length.
    """
    kept = trimmed_length = ZERO
    last_end = length
    for i in range(length):
        is_space = class_of(chars[i]) == SPACE
        if not is_space or (kept and kept == trimmed_length):
            chars[kept] = as_letter(ord(" ") if is_space else chars[i])
            if not is_space:
                trimmed_length, last_end = kept + ONE, i + ONE
            copy_origin(origins, kept, i)
            kept += ONE
    copy_origin(origins, trimmed_length, last_end)
    return trimmed_length


@helper
def drop_stop_words(starts: U32, ends: U32, hashes: U64, count: Any, stop_words: U64) -> Any:
    """Remove the stop words from the first `count` units, and return how many units remain.

    A stop word may be a phrase of several units. `stop_words` is laid out as `scan` describes.
    """
    kept = dropped_until = ZERO
    for i in range(count):
        # Hash each phrase that starts at this unit, and look for it with a binary search.
        state = ZERO
        for j in range(i, min(i + stop_words[0], count)):
            state = state * PHRASE_MULTIPLIER + (hashes[j] ^ (hashes[j] >> u64(32)))
            low, high = ONE, u64(len(stop_words)) - ONE
            while low < high:
                middle = (low + high) >> ONE
                low, high = (middle + ONE, high) if stop_words[middle] < state else (low, middle)
            if stop_words[low] == state:
                dropped_until = max(dropped_until, j + ONE)
        starts[kept], ends[kept], hashes[kept] = starts[i], ends[i], hashes[i]
        kept += u64(i >= dropped_until)
    return kept


@helper
def group_into_windows(
    chars: U32, starts: U32, ends: U32, hashes: U64, count: Any, scheme: int
) -> Any:
    """Replace each run of UNSPACED units with overlapping windows, and return the new count.

    Only another unit ends a run. In scheme 1, so does any gap, such as a space.
    """
    kept = i = ZERO
    while i < count:
        start, state = u64(starts[i]), hashes[i]
        end = u64(ends[i])
        i += ONE
        if class_of(chars[start]) != UNSPACED:
            starts[kept], ends[kept], hashes[kept] = start, end, state
            kept += ONE
            continue
        # Find the end of the run, and close its gaps.
        while i < count and class_of(chars[starts[i]]) == UNSPACED:
            if scheme == 1 and starts[i] != end:
                break
            chars[end] = chars[starts[i]]
            end += ONE
            i += ONE
        # Hash each window. A run that is shorter than a window becomes one token.
        width = min(WINDOW_CHARS, end - start)
        for first in range(start, end - width + ONE):
            state = ZERO
            for j in range(first, first + width):
                state = _update_hash(state, chars[j], HASH_MULTIPLIER)
            starts[kept], ends[kept], hashes[kept] = first, first + width, state
            kept += ONE
    return kept


@helper
def split_into_characters(
    chars: U32, starts: U32, ends: U32, hashes: U64, count: Any, scheme: int
) -> Any:
    """Replace the units with one token for each character, and return the new count.

    Whatever lies between two words becomes a single space, which is also a token. There is none
    beside a symbol, so that "a+b" and "a + b" are equal. From scheme 2 on, there is none beside a
    character of a script without spaces either.
    """
    kept = ZERO
    for i in range(count):
        if i and starts[i] != ends[i - ONE]:
            highest_class = max(class_of(chars[kept - ONE]), class_of(chars[starts[i]]))
            chars[kept] = u64(32)
            kept += u64(highest_class == WORD if scheme > 1 else highest_class != SYMBOL_TOKEN)
        for j in range(u64(starts[i]), u64(ends[i])):
            chars[kept] = chars[j]
            kept += ONE
    for i in range(kept):
        starts[i], ends[i], hashes[i] = i, i + ONE, _update_hash(ZERO, chars[i], HASH_MULTIPLIER)
    return kept


# The kernel

# The values of `scan`'s `emit` argument.
WORDS, CHARACTERS, UNITS = 0, 1, 2
# With UNITS, the low bits of each hash say how much the unit counts for in a passage: 0 for a whole
# word (WORD and SYMBOL_TOKEN), 1 for half a word (HAN) and 2 for a quarter (UNSPACED).
UNIT_WEIGHT_BITS = u64(2)
BUFFER_TOO_SMALL = -1


@kernel(
    "uint8[]", "int64[]", "uint32[]", "int64", "uint8[]", "uint32[][]", "uint8[]", "uint64[]",
    "int64", "boolean", "uint32[][]!", "uint64[]!", "int64[]!", allocates=False,
)  # fmt: skip
def scan(
    data: U8,
    offsets: I64,
    table: U32,
    scheme: int,
    roles: U8,
    folds: U32,
    stop_symbols: U8,
    stop_words: U64,
    emit: int,
    locate: bool,
    scratch: U32,
    hashes: U64,
    bounds: I64,
) -> int:
    """Hash the tokens of each text.

    Args:
        data: The encoded texts, one after another.
        offsets: Text `i` is `data[offsets[i] : offsets[i + 1]]`.
        table: The Unicode table.
        scheme: The version of the rules.
        roles: The role of each symbol. Empty if `symbols` is off.
        folds: The table of spelling variants. Empty if `fold` is off.
        stop_symbols: A flag for each code point, set for those to remove. Empty if there are none.
        stop_words: The number of units in the longest stop word, followed by the sorted hashes of
            all the stop words. Empty if there are none.
        emit: What to hash: `WORDS`, `CHARACTERS` or `UNITS`.
        locate: Fill in `starts` even if hashing does not need it. `UNITS` always fills it in.
        scratch: Four rows of working space: `chars`, `origins`, `starts` and `ends`. Afterwards
            they describe the last text. Only `UNITS` fills in `origins`.
        hashes: Receives the hashes.
        bounds: Receives their ranges. Those of text `i` are `hashes[bounds[i] : bounds[i + 1]]`.

    Returns:
        0 on success, or `BUFFER_TOO_SMALL` if `scratch` or `hashes` needs to be longer.
    """
    chars, origins, starts, ends = scratch[0], scratch[1], scratch[2], scratch[3]
    origins = origins[: len(origins) if emit == UNITS else 0]
    bounds[0] = 0
    for text in range(len(offsets) - 1):
        position, end = u64(offsets[text]), u64(offsets[text + 1])
        text_hashes = hashes[bounds[text] :]
        if end - position >= u64(len(chars)):
            return BUFFER_TOO_SMALL
        # The units of a token list are final: they are not filtered, split or grouped in step 6.
        units_are_final = position < end and data[position] == TOKEN_LIST

        # Steps 1 and 2: normalise. Most texts have nothing to compose.
        length, has_marks, classes = decompose(
            data, position, end, table, scheme, stop_symbols, chars, origins
        )
        if length >= u64(min(len(chars), len(text_hashes))):
            return BUFFER_TOO_SMALL
        if has_marks or (len(stop_symbols) and not units_are_final):
            length = compose(chars, origins, length, table, stop_symbols)

        # Steps 3 and 4: apply `fold` and `symbols`. Only words beyond ASCII have spelling variants.
        if len(folds) and (has_marks or classes & (ONE << WORD)):
            length, scripts, ligatures = fold_letters(chars, origins, length, folds, stop_symbols)
            if length + ligatures >= u64(min(len(chars), len(text_hashes))):
                return BUFFER_TOO_SMALL
            expand_ligatures(chars, origins, length, ligatures, folds)
            length += ligatures
            if has_several(scripts):
                fold_look_alikes(chars, length, folds)
        if len(roles) and not units_are_final:
            mark_symbols(chars, length, roles, scheme, text_hashes)

        # Step 5: find the units. If there are none, make the text one word and try once more.
        has_unspaced = classes & (ONE << UNSPACED) != ZERO
        needs_ranges = locate or has_unspaced or emit != WORDS or len(stop_words) > 0
        count = ZERO
        while length:
            count = split_units(chars, length, ends[: len(ends) * needs_ranges], text_hashes)
            if count:
                break
            length, units_are_final = join_symbols(chars, origins, length), True

        # Find where each unit starts, if anything needs that. For UNITS, also add the weights.
        if needs_ranges:
            start = ZERO
            for i in range(count):
                while class_of(chars[start]) < WORD:
                    start += ONE
                starts[i] = start
                if emit == UNITS:
                    char_class = class_of(chars[start])
                    if units_are_final and ends[i] == start + ONE:
                        # A token of one character weighs the same as it would in a text.
                        in_text = look_up(table[:PAIR_TABLE_START], chars[start])
                        char_class = max(class_of(in_text), WORD)
                    halvings = ZERO if char_class == SYMBOL_TOKEN else char_class - WORD
                    text_hashes[i] = (text_hashes[i] << UNIT_WEIGHT_BITS) | halvings
                start = u64(ends[i])

        # Step 6: turn the units into tokens.
        if emit != UNITS and not units_are_final:
            if len(stop_words):
                count = drop_stop_words(starts, ends, text_hashes, count, stop_words)
            if emit == CHARACTERS:
                count = split_into_characters(chars, starts, ends, text_hashes, count, scheme)
            elif has_unspaced:
                count = group_into_windows(chars, starts, ends, text_hashes, count, scheme)
        bounds[text + 1] = bounds[text] + np.int64(count)
    return 0
