"""Decoding, normalising and folding a text's characters, which are steps 1 to 3 of `scanner`."""

from typing import Any

import numpy as np

from neardex.jit import U8, U32, helper, u64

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
