"""The tokenizer's kernel, `scan`, which turns UTF-8 texts into one hash for each token.

Signatures are stored, so the tokens must not depend on the version of Python. The kernel therefore
reads Unicode 14 from its own table, `unicode14.npz`, and the data for the `symbols` and `fold`
settings from `rules14.npz`. It also does its own normalisation, so that it can track each
character's offset in the original text.

`scan` takes each text through these steps:

1. `_decompose` decodes the UTF-8, folds case and decomposes the characters (NFKD).
2. `_compose` composes them again (NFKC) and removes stop symbols.
3. With `fold`, `_fold_letters` and `_fold_look_alikes` make spelling variants equal.
4. With `symbols`, `_mark_symbols` decides which symbols are tokens, and joins each URL into a word.
5. `_split_units` finds and hashes the *units*. A unit is a word, a symbol that is a token, or a
   single character of a script that is written without spaces.
6. The units become tokens: stop words are dropped, and the rest may be split into characters or
   grouped into windows. Passage search skips this step and uses the units themselves.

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

from neardex.jit import I64, U8, U32, U64, helper, kernel

u64: Any = np.uint64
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
EXPANDS = u64(3)  # This class occurs only in the Unicode table. See below.
WORD = u64(4)
HAN = u64(5)  # Han, kana and Yi, in which each character is a token.
UNSPACED = u64(6)  # Scripts such as Thai, with several characters to a word but no spaces.
SYMBOL_TOKEN = u64(7)  # A symbol that is a token. Only `_mark_symbols` gives this class.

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
URL_MARK = 10  # `:` and `.` are never tokens, but `://` and `www.` identify a URL.
SHORTEST_RULE = u64(4)  # This many copies of an operator draw a line, such as `====`.
# These have 32 bits, so that vector instructions can compare more packed characters at once.
LOWEST_SYMBOL = np.uint32(SYMBOL << CLASS_SHIFT)
COMMA_TO_FULL_STOP = np.uint32(ord(",") ^ ord("."))  # The two differ in this one bit.
FULL_STOP = np.uint32(u64(ord(".")) | SYMBOL << CLASS_SHIFT)
LETTER_W = np.uint32(u64(ord("w")) | WORD << CLASS_SHIFT)
# Each of these is a set of ASCII characters, with one bit for each of the first 64 code points.
LINE_BREAKS = u64(sum(1 << ord(char) for char in "\n\v\f\r"))
URL_PUNCTUATION = u64(sum(1 << ord(char) for char in "!#$%&*+,-./:;=?"))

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

TOKEN_LIST = u64(0xFF)  # Starts a list of tokens and ends each token. UTF-8 never has this byte.
EMPTY_TOKEN = u64(0x110000)  # Stands for an empty string in a list of tokens.
WINDOW_CHARS = u64(7)  # The number of characters in a token of an UNSPACED script.
HASH_MULTIPLIER = u64(0x9E3779B97F4A7C15)
PHRASE_MULTIPLIER = u64(0xD6E8FEB86659FD93)

# The values of `scan`'s `emit` argument.
WORDS, CHARACTERS, UNITS = 0, 1, 2
# With UNITS, the low bits of each hash say how much the unit counts for in a passage: 0 for a whole
# word (WORD and SYMBOL_TOKEN), 1 for half a word (HAN) and 2 for a quarter (UNSPACED).
UNIT_WEIGHT_BITS = u64(2)
BUFFER_TOO_SMALL = -1


@helper
def pair_slot(first: Any, second: Any) -> Any:
    """Return the slot of the pair table at which the search for two code points starts."""
    return (((first << RANK_SHIFT) | second) * HASH_MULTIPLIER) >> (u64(64) - PAIR_BITS)


@helper
def _update_hash(state: Any, character: Any, multiplier: Any) -> Any:
    """Add a character's code point to a running hash. A multiplier of 0 starts a new hash."""
    return state * multiplier + (u64(character) | ~CODE_POINT)


@helper
def _rank(character: Any) -> Any:
    return (u64(character) >> RANK_SHIFT) & RANK_MASK


@helper
def _class(character: Any) -> Any:
    return u64(character) >> CLASS_SHIFT


@helper
def _code_point(character: Any) -> Any:
    return u64(character) & CODE_POINT


@helper
def _look_up(row: Any, character: Any) -> Any:
    """Return a character's entry in a row whose last entry stands for all higher code points."""
    return np.int64(row[min(_code_point(character), u64(len(row)) - ONE)])


@helper
def _copy_origin(origins: U32, target: Any, source: Any) -> None:
    if len(origins):
        origins[target] = origins[source]


@helper
def _decompose(
    data: U8, position: Any, end: Any, table: U32, stop_symbols: U8, chars: U32, origins: U32
) -> Any:
    """Decode, fold and decompose the text `data[position:end]` into `chars` and `origins`.

    A list of tokens is only decoded. All its characters get the class WORD, and a SPACE follows
    each token.

    Returns:
        The number of characters, or `len(chars)` if they do not fit; whether they need `_compose`;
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
                chars[length] = EMPTY_TOKEN | (WORD << CLASS_SHIFT)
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
            chars[length] = code_point | (WORD << CLASS_SHIFT)
            length += ONE
            continue
        # Look up the normalised form, which is `table[entry : entry + count]`.
        entry, count = min(code_point, PAIR_TABLE_START - ONE), ONE
        if len(stop_symbols) and stop_symbols[entry]:
            # `_compose` would be too late to remove a symbol like №, which becomes two letters.
            count = ZERO
        elif _class(table[entry]) == EXPANDS:
            entry, count = _code_point(table[entry]), _rank(table[entry])
        # Append it, keeping combining marks in order of rank with an insertion sort.
        for i in range(entry, entry + count):
            character = u64(table[i])
            all_bits |= character
            classes |= ONE << _class(character)
            insert_at, rank = length, _rank(character)
            while rank and insert_at and length - insert_at < LONGEST_MARK_RUN:
                if _rank(chars[insert_at - ONE]) <= rank:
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
def _compose(chars: U32, origins: U32, length: Any, table: U32, stop_symbols: U8) -> Any:
    """Compose `chars[:length]` in place, and then remove the stop symbols.

    Returns:
        The new length, and whether any character has the class UNSPACED.
    """
    kept = starter = ZERO  # `starter` is the index of the last kept character of rank 0.
    has_unspaced = False
    for i in range(length):
        character = u64(chars[i])
        # Combine the character with the starter, unless a mark between the two prevents that.
        if kept and character & COMPOSES:
            previous_rank = _rank(chars[kept - ONE])
            if previous_rank == ZERO or previous_rank < _rank(character):
                first, second = _code_point(chars[starter]), character & CODE_POINT
                slot = pair_slot(first, second)
                entry = PAIR_TABLE_START + slot * u64(3)
                while table[entry] and (table[entry] != first or table[entry + ONE] != second):
                    slot = (slot + ONE) % PAIR_SLOTS
                    entry = PAIR_TABLE_START + slot * u64(3)
                if table[entry]:
                    chars[starter] = table[entry + TWO]
                    continue
        # A mark that follows no letter, such as a keycap or a lone accent, counts as a symbol.
        if character & MARK and (kept == ZERO or _class(chars[kept - ONE]) < WORD):
            character = (character & ~(u64(7) << CLASS_SHIFT)) | (SYMBOL << CLASS_SHIFT)
        if _rank(character) == ZERO:
            starter = kept
        has_unspaced |= character >> CLASS_SHIFT == UNSPACED
        chars[kept] = character
        _copy_origin(origins, kept, i)
        kept += ONE
    _copy_origin(origins, kept, length)
    # Remove the stop symbols.
    if len(stop_symbols):
        length, kept = kept, ZERO
        for i in range(length):
            chars[kept] = chars[i]
            _copy_origin(origins, kept, i)
            kept += u64(stop_symbols[_code_point(chars[i])] == 0)
        _copy_origin(origins, kept, length)
    return kept, has_unspaced


@helper
def _fold_letters(chars: U32, origins: U32, length: Any, folds: U32, stop_symbols: U8) -> Any:
    """Replace each letter of `chars[:length]` with its plain form, and drop the optional marks.

    Returns:
        The new length, the set of scripts that the text uses, and the number of its ligatures.
    """
    plain_forms, letter_scripts = folds[PLAIN], folds[SCRIPT]
    kept, scripts, ligatures = ZERO, np.int64(0), ZERO
    for i in range(length):
        character = u64(chars[i])
        if _class(character) == WORD:
            plain = _look_up(plain_forms, character)
            if plain:
                if plain == DROPPED or (len(stop_symbols) and stop_symbols[plain]):
                    continue
                if _look_up(folds[SECOND_LETTER], character):
                    ligatures += ONE  # `_expand_ligatures` replaces it.
                else:
                    character = u64(plain) | (WORD << CLASS_SHIFT)
            scripts |= _look_up(letter_scripts, character)
        chars[kept] = character
        _copy_origin(origins, kept, i)
        kept += ONE
    _copy_origin(origins, kept, length)
    return kept, scripts, ligatures


@helper
def _expand_ligatures(chars: U32, origins: U32, length: Any, ligatures: Any, folds: U32) -> None:
    """Replace each ligature with its two letters, working backwards so that nothing is lost."""
    _copy_origin(origins, length + ligatures, length)
    i = length
    while ligatures:
        i -= ONE
        character = u64(chars[i])
        second = _look_up(folds[SECOND_LETTER], character)
        if second:
            chars[i + ligatures] = u64(second) | (WORD << CLASS_SHIFT)
            _copy_origin(origins, i + ligatures, i)
            character = u64(_look_up(folds[PLAIN], character)) | (WORD << CLASS_SHIFT)
            ligatures -= ONE
        chars[i + ligatures] = character
        _copy_origin(origins, i + ligatures, i)


@helper
def _has_several(scripts: Any) -> Any:
    return scripts & (scripts - 1) != 0


@helper
def _read_scripts(chars: U32, start: Any, length: Any, folds: U32, after_mixed: Any) -> Any:
    """Examine the word that starts at `chars[start]`. If none starts there, it is an empty word.

    Returns:
        The end of the word, the scripts that it uses, and the scripts in which it could be written.
    """
    end, used, resembles, identical = start, np.int64(0), np.int64(ANY_SCRIPT), np.int64(ANY_SCRIPT)
    while end < length and _class(chars[end]) == WORD:
        code_point = min(_code_point(chars[end]), u64(folds.shape[1]) - ONE)
        used |= np.int64(folds[SCRIPT, code_point])
        resembles &= np.int64(folds[RESEMBLES, code_point])
        identical &= np.int64(folds[IDENTICAL, code_point])
        end += ONE
    # A word in one script is probably genuine, so only identical letters put it in doubt. That is
    # not so `after_mixed`, when the last word of a certain script had letters of another.
    return end, used, resembles if after_mixed or _has_several(used) else identical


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
        if _has_several(used):
            choices = choices or possible
        elif only_mixed:
            choices = 0
        if choices and used:
            row = LOOK_ALIKES + ((choices & -choices) >> 1)
            for i in range(start, end):
                letter = folds[row, min(_code_point(chars[i]), u64(folds.shape[1]) - ONE)]
                if letter:
                    chars[i] = u64(letter) | (WORD << CLASS_SHIFT)
        start = end + ONE


@helper
def _fold_look_alikes(chars: U32, length: Any, folds: U32) -> None:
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
        is_mixed = _has_several(used)
        # The last round reads an empty word beyond the text, which settles the words still waiting.
        if start > length or (possible and not _has_several(possible)):
            at_edge = previous == ANY_SCRIPT or possible == ANY_SCRIPT
            only_mixed = at_edge and not (is_mixed or previous_is_mixed)
            stop, context = min(end, length), previous & possible
            _respell_words(chars, pending, stop, folds, context, previous_is_mixed, only_mixed)
            pending, previous, previous_is_mixed = end + ONE, possible, is_mixed
        start = end + ONE


@helper
def _is_among(character: Any, ascii_set: Any) -> Any:
    code_point = _code_point(character)
    return code_point < u64(64) and (ascii_set >> code_point) & ONE != ZERO


@helper
def _equals(character: Any, code_point: int) -> Any:
    return _code_point(character) == u64(code_point)


@helper
def _is_digit(character: Any) -> Any:
    return _code_point(character) - u64(ord("0")) < u64(10)


@helper
def _starts_line(chars: U32, start: Any, markup_end: Any) -> Any:
    """Tell whether only spaces and markup lie between the start of the line and `chars[start]`."""
    while start > markup_end and _class(chars[start - ONE]) == SPACE:
        start -= ONE
        if _is_among(chars[start], LINE_BREAKS):
            return True
    return start == markup_end


@helper
def _is_minus(chars: U32, end: Any, length: Any, before: Any, roles: U8) -> Any:
    """Tell whether the dash that ends at `end`, and follows the character `before`, is a minus."""
    after = chars[end]
    if _equals(after, ord("=")):
        return True
    if WORD <= _class(before) < SYMBOL_TOKEN:
        # This is a hyphen, as in "well-known" and "COVID-19", unless it is in a sum like "12-7".
        return _is_digit(before) and _is_digit(after)
    if _class(after) != SPACE:
        role = _look_up(roles, after)
        if _class(after) != WORD or _is_digit(after):
            return _is_digit(after) or ALWAYS <= role <= OPENING or _equals(after, ord("."))
        # Before a letter, it is a minus in "= -x" and "(-x)", but not in "J.-P." or "(DNA)-based".
        follows_operator = _class(before) == SYMBOL_TOKEN and _look_up(roles, before) != CLOSING
        return _class(before) == SPACE or follows_operator
    # A dash between spaces is punctuation unless a number follows, perhaps on the next quoted line.
    while end < length and (_class(chars[end]) == SPACE or _equals(chars[end], ord(">"))):
        end += ONE
    return _is_digit(chars[end])


@helper
def _join_url(chars: U32, start: Any) -> Any:
    """If `chars[start]` is the colon of "://" or the dot of "www.", make the URL one word.

    Returns:
        The index at which to go on looking for symbols.
    """
    if start < u64(3) or _class(chars[start - ONE]) != WORD:
        return start + ONE
    if _equals(chars[start], ord(":")):
        is_url = _equals(chars[start + ONE], ord("/")) and _equals(chars[start + TWO], ord("/"))
    else:
        is_url = _class(chars[start + ONE]) == WORD
        for i in range(start - u64(3), start):
            is_url &= _equals(chars[i], ord("w"))
        is_url &= start == u64(3) or _class(chars[start - u64(4)]) != WORD
    if not is_url:
        return start + ONE
    # The URL ends with its last letter or digit, so the punctuation of the sentence stays outside.
    i = end = start
    while True:
        character = chars[i]
        i += ONE
        if _class(character) == WORD:
            end = i
        elif not (
            _is_among(character, URL_PUNCTUATION)
            or _equals(character, ord("_"))
            or _equals(character, ord("@"))
            or _equals(character, ord("~"))
        ):
            break
    for i in range(start, end):
        chars[i] = _code_point(chars[i]) | (WORD << CLASS_SHIFT)
    # A final slash is no token, since the URL means the same without it.
    return end + u64(end == start or _equals(chars[end], ord("/")))


@helper
def _flag_symbols(chars: U32, length: Any, flags: U8) -> None:
    """Set a flag for each symbol that needs a closer look, in a loop that can be vectorised.

    Most symbols in prose are commas and full stops, and only the dot of "www." matters among those.
    """
    flags[0] = _class(chars[0]) == SYMBOL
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
def _mark_symbols(chars: U32, length: Any, roles: U8, flag_groups: U64) -> None:
    """Give the class SYMBOL_TOKEN to the symbols that are tokens, and make each URL one word.

    `flag_groups` is working space. Each of its items holds the flags of eight characters.
    """
    # A text without words is left for `_join_symbols`, which keeps all of its punctuation.
    start = ZERO
    while start < length and _class(chars[start]) < WORD:
        start += ONE
    if start == length:
        return
    chars[length] = ZERO  # This lets the rules look at the character after the last one.
    _flag_symbols(chars, length, flag_groups.view(np.uint8))
    end = markup_end = ZERO
    while True:
        start = _next_flag(flag_groups, end)
        if start >= length:
            return
        symbol, end = chars[start], start + ONE
        role = _look_up(roles, symbol)
        if role == NEVER:
            continue
        if role == URL_MARK:
            end = _join_url(chars, start)
            continue

        # Copies of one symbol, as in "++", are judged together by what is on each side of them.
        while chars[end] == symbol:
            end += ONE
        copies, after = end - start, chars[end]
        before = u64(chars[start - ONE]) if start else ZERO
        precedes_equals = _equals(after, ord("="))
        if LIST_MARK <= role <= ASTERISK:
            is_markup = not precedes_equals if role == QUOTE_MARK else _class(after) == SPACE
            if is_markup and _starts_line(chars, start, markup_end):
                markup_end = end
                continue

        if role == DASH:
            is_token = copies == ONE and _is_minus(chars, end, length, before, roles)
        elif role == ASTERISK:
            # An emphasis mark touches a word on one side only, but an operator has equal sides.
            has_left = _class(before) == WORD or _look_up(roles, before) == CLOSING
            has_right = _class(after) == WORD or _look_up(roles, after) == OPENING
            is_spaced = _class(before) == SPACE and _class(after) == SPACE
            is_token = copies <= TWO and (is_spaced or (has_left and has_right) or precedes_equals)
        elif role == NEGATION:
            opens = _class(before) == SPACE or _look_up(roles, before) == OPENING
            has_right = _class(after) == WORD or _look_up(roles, after) == OPENING
            is_token = copies == ONE and (precedes_equals or (opens and has_right))
        else:
            is_token = role <= CLOSING or copies < SHORTEST_RULE
        if is_token:
            code_point = u64(ord("-")) if role == DASH else _code_point(symbol)
            for i in range(start, end):
                chars[i] = code_point | (SYMBOL_TOKEN << CLASS_SHIFT)


@helper
def _split_units(chars: U32, length: Any, ends: U32, hashes: U64) -> Any:
    """Write the end and the hash of each unit in `chars[:length]`, and return how many there are.

    The loop has no branches, because the processor cannot predict where words end. It writes a
    hash and an end for every character, and advances `count` only when a unit is complete. If
    `ends` is empty, it writes only the hashes.
    """
    chars[length] = ZERO
    count = state = word_continues = ZERO
    character = u64(chars[0])
    in_word = u64(character >> CLASS_SHIFT == WORD)
    for i in range(ONE, length + ONE):
        next_character = u64(chars[i])
        state = _update_hash(state, character, HASH_MULTIPLIER * word_continues)
        hashes[count] = state
        if len(ends):
            ends[count] = i
        next_in_word = u64(next_character >> CLASS_SHIFT == WORD)
        word_continues = in_word & next_in_word
        count += (character >> u64(31)) - word_continues  # Bit 31 is set inside any unit.
        character, in_word = next_character, next_in_word
    return count


@helper
def _join_symbols(chars: U32, origins: U32, length: Any) -> Any:
    """Turn a text that has no words into one word, so that it matches only its own copies.

    Whitespace is removed at both ends, and each run of it elsewhere becomes one space. Returns the
    new length.
    """
    kept = trimmed_length = ZERO
    last_end = length
    for i in range(length):
        is_space = _class(chars[i]) == SPACE
        if not is_space or (kept and kept == trimmed_length):
            chars[kept] = (u64(32) if is_space else _code_point(chars[i])) | (WORD << CLASS_SHIFT)
            if not is_space:
                trimmed_length, last_end = kept + ONE, i + ONE
            _copy_origin(origins, kept, i)
            kept += ONE
    _copy_origin(origins, trimmed_length, last_end)
    return trimmed_length


@helper
def _drop_stop_words(starts: U32, ends: U32, hashes: U64, count: Any, stop_words: U64) -> Any:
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
def _group_into_windows(chars: U32, starts: U32, ends: U32, hashes: U64, count: Any) -> Any:
    """Replace each run of UNSPACED units with overlapping windows, and return the new count."""
    kept = i = ZERO
    while i < count:
        start, state = u64(starts[i]), hashes[i]
        end = u64(ends[i])
        i += ONE
        if _class(chars[start]) != UNSPACED:
            starts[kept], ends[kept], hashes[kept] = start, end, state
            kept += ONE
            continue
        # Find the end of the run.
        while i < count and starts[i] == end and _class(chars[end]) == UNSPACED:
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
def _split_into_characters(chars: U32, starts: U32, ends: U32, hashes: U64, count: Any) -> Any:
    """Replace the units with one token for each character, and return the new count.

    Whatever lies between two units becomes a single space, which is also a token. There is none
    beside a symbol, so that "a+b" and "a + b" are equal.
    """
    kept = ZERO
    for i in range(count):
        if i and starts[i] != ends[i - ONE]:
            classes = _class(chars[kept - ONE]), _class(chars[starts[i]])
            chars[kept] = u64(32)
            kept += u64(classes[0] != SYMBOL_TOKEN and classes[1] != SYMBOL_TOKEN)
        for j in range(u64(starts[i]), u64(ends[i])):
            chars[kept] = chars[j]
            kept += ONE
    for i in range(kept):
        starts[i], ends[i], hashes[i] = i, i + ONE, _update_hash(ZERO, chars[i], HASH_MULTIPLIER)
    return kept


@kernel(
    "uint8[]", "int64[]", "uint32[]", "uint8[]", "uint32[][]", "uint8[]", "uint64[]",
    "int64", "boolean", "uint32[][]!", "uint64[]!", "int64[]!",
)  # fmt: skip
def scan(
    data: U8,
    offsets: I64,
    table: U32,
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
        length, has_marks, classes = _decompose(
            data, position, end, table, stop_symbols, chars, origins
        )
        if length >= u64(min(len(chars), len(text_hashes))):
            return BUFFER_TOO_SMALL
        has_unspaced = classes & (ONE << UNSPACED) != ZERO
        if has_marks or (len(stop_symbols) and not units_are_final):
            length, has_unspaced = _compose(chars, origins, length, table, stop_symbols)

        # Steps 3 and 4: apply `fold` and `symbols`. Only words beyond ASCII have spelling variants.
        if len(folds) and (has_marks or classes & (ONE << WORD)):
            length, scripts, ligatures = _fold_letters(chars, origins, length, folds, stop_symbols)
            if length + ligatures >= u64(min(len(chars), len(text_hashes))):
                return BUFFER_TOO_SMALL
            _expand_ligatures(chars, origins, length, ligatures, folds)
            length += ligatures
            if _has_several(scripts):
                _fold_look_alikes(chars, length, folds)
        if len(roles) and not units_are_final:
            _mark_symbols(chars, length, roles, text_hashes)

        # Step 5: find the units. If there are none, make the text one word and try once more.
        needs_ranges = locate or has_unspaced or emit != WORDS or len(stop_words) > 0
        count = ZERO
        while length:
            count = _split_units(chars, length, ends[: len(ends) * needs_ranges], text_hashes)
            if count:
                break
            length, units_are_final = _join_symbols(chars, origins, length), True

        # Find where each unit starts, if anything needs that. For UNITS, also add the weights.
        if needs_ranges:
            start = ZERO
            for i in range(count):
                while _class(chars[start]) < WORD:
                    start += ONE
                starts[i] = start
                if emit == UNITS:
                    code_point = min(_code_point(chars[start]), PAIR_TABLE_START - ONE)
                    char_class = _class(chars[start])
                    if units_are_final and ends[i] == start + ONE:
                        # A token of one character weighs the same as it would in a text.
                        char_class = max(_class(table[code_point]), WORD)
                    halvings = ZERO if char_class == SYMBOL_TOKEN else char_class - WORD
                    text_hashes[i] = (text_hashes[i] << UNIT_WEIGHT_BITS) | halvings
                start = u64(ends[i])

        # Step 6: turn the units into tokens.
        if emit != UNITS and not units_are_final:
            if len(stop_words):
                count = _drop_stop_words(starts, ends, text_hashes, count, stop_words)
            if emit == CHARACTERS:
                count = _split_into_characters(chars, starts, ends, text_hashes, count)
            elif has_unspaced:
                count = _group_into_windows(chars, starts, ends, text_hashes, count)
        bounds[text + 1] = bounds[text] + np.int64(count)
    return 0
