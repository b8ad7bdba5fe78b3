"""Decoding, case folding and NFKC normalisation, which are steps 1 and 2 of `scanner`."""

from typing import Any

import numpy as np

from neardex.jit import U8, U32, helper
from neardex.text.characters import (
    CLASS_SHIFT,
    CODE_POINT,
    COMPOSES,
    EXPANDS,
    HASH_MULTIPLIER,
    MARK,
    ONE,
    RANK_SHIFT,
    SPACE,
    SYMBOL,
    TWO,
    UNSPACED,
    WORD,
    ZERO,
    as_letter,
    class_of,
    code_point_of,
    copy_origin,
    rank_of,
    u64,
)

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
