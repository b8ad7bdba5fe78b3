"""The tokenizer's kernel, `scan`, which turns UTF-8 texts into one hash for each token.

Signatures are stored, so the tokens must not depend on the version of Python. The kernel therefore
reads Unicode 14 from its own table, `unicode14.npz`. It also does its own normalisation, so that it
can track each character's offset in the original text.

`scan` takes each text through these steps:

1. `_decompose` decodes the UTF-8, folds case and decomposes the characters (NFKD).
2. `_compose` composes them again (NFKC) and removes stop symbols.
3. `_split_units` finds and hashes the *units*. A unit is a word, or a single character of a script
   that is written without spaces.
4. The units become tokens: stop words are dropped, and the rest may be split into characters or
   grouped into windows. Passage search skips this step and uses the units themselves.

The steps share these working arrays:

- `chars` holds the normalised characters, packed as described below.
- `origins` holds the offset of each of those characters in the original text.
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
WINDOW_CHARS = u64(7)  # The number of characters in a token of an UNSPACED script.
HASH_MULTIPLIER = u64(0x9E3779B97F4A7C15)
PHRASE_MULTIPLIER = u64(0xD6E8FEB86659FD93)

# The values of `scan`'s `emit` argument.
WORDS, CHARACTERS, UNITS = 0, 1, 2
# With UNITS, the low bits of each hash say how much the unit counts for in a passage: 0 for a whole
# word, 1 for half a word (HAN) and 2 for a quarter (UNSPACED).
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
def _decompose(
    data: U8, position: Any, end: Any, table: U32, stop_symbols: U8, chars: U32, origins: U32
) -> Any:
    """Decode, fold and decompose the text `data[position:end]` into `chars` and `origins`.

    A list of tokens is only decoded. All its characters get the class WORD, and a SPACE follows
    each token.

    Returns:
        The number of characters, or `len(chars)` if they do not fit, and whether any character
        beyond ASCII was normalised.
    """
    is_token_list = position < end and data[position] == TOKEN_LIST
    position += u64(is_token_list)
    capacity = u64(len(chars)) - LONGEST_EXPANSION - TWO
    length = origin = ZERO
    non_ascii = False
    while position < end:
        code_point = u64(data[position])
        # The fast path: in a run of ASCII, each byte becomes exactly one character.
        if code_point < u64(0x80) and not is_token_list:
            chars_shift, origin_shift = length - position, origin - position
            while position < end and data[position] < 0x80:
                chars[position + chars_shift] = table[data[position]]
                origins[position + chars_shift] = position + origin_shift
                position += ONE
            length, origin = position + chars_shift, position + origin_shift
            continue
        position += ONE
        if length + (end - position) >= capacity:
            return u64(len(chars)), False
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
        non_ascii = True
        entry, count = min(code_point, PAIR_TABLE_START - ONE), ONE
        if len(stop_symbols) and stop_symbols[entry]:
            # `_compose` would be too late to remove a symbol like №, which becomes two letters.
            count = ZERO
        elif u64(table[entry]) >> CLASS_SHIFT == EXPANDS:
            entry, count = u64(table[entry]) & CODE_POINT, _rank(table[entry])
        # Append it, keeping combining marks in order of rank with an insertion sort.
        for i in range(entry, entry + count):
            insert_at, rank = length, _rank(table[i])
            while rank and insert_at and length - insert_at < LONGEST_MARK_RUN:
                if _rank(chars[insert_at - ONE]) <= rank:
                    break
                chars[insert_at] = chars[insert_at - ONE]
                insert_at -= ONE
            chars[insert_at] = table[i]
            origins[length] = origin
            length += ONE
        origin += ONE
    origins[length] = origin
    return length, non_ascii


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
                first, second = u64(chars[starter]) & CODE_POINT, character & CODE_POINT
                slot = pair_slot(first, second)
                entry = PAIR_TABLE_START + slot * u64(3)
                while table[entry] and (table[entry] != first or table[entry + ONE] != second):
                    slot = (slot + ONE) % PAIR_SLOTS
                    entry = PAIR_TABLE_START + slot * u64(3)
                if table[entry]:
                    chars[starter] = table[entry + TWO]
                    continue
        # A mark that follows no letter, such as a keycap or a lone accent, counts as a symbol.
        if character & MARK and (kept == ZERO or u64(chars[kept - ONE]) >> CLASS_SHIFT < WORD):
            character = (character & ~(u64(7) << CLASS_SHIFT)) | (SYMBOL << CLASS_SHIFT)
        if _rank(character) == ZERO:
            starter = kept
        has_unspaced |= character >> CLASS_SHIFT == UNSPACED
        chars[kept] = character
        origins[kept] = origins[i]
        kept += ONE
    origins[kept] = origins[length]
    # Remove the stop symbols.
    if len(stop_symbols):
        length, kept = kept, ZERO
        for i in range(length):
            chars[kept] = chars[i]
            origins[kept] = origins[i]
            kept += u64(stop_symbols[u64(chars[i]) & CODE_POINT] == 0)
        origins[kept] = origins[length]
    return kept, has_unspaced


@helper
def _split_units(chars: U32, length: Any, ends: U32, hashes: U64) -> Any:
    """Write the end and the hash of each unit in `chars[:length]`, and return how many there are.

    The loop has no branches, because the processor cannot predict where words end. It writes a
    hash and an end for every character, and advances `count` only when a unit is complete.
    """
    chars[length] = ZERO
    count = state = word_continues = ZERO
    character = u64(chars[0])
    in_word = u64(character >> CLASS_SHIFT == WORD)
    for i in range(ONE, length + ONE):
        next_character = u64(chars[i])
        state = _update_hash(state, character, HASH_MULTIPLIER * word_continues)
        hashes[count] = state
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
    original_end = origins[length]
    for i in range(length):
        is_space = u64(chars[i]) >> CLASS_SHIFT == SPACE
        if not is_space or (kept and kept == trimmed_length):
            chars[kept] = (u64(32) if is_space else u64(chars[i]) & CODE_POINT) | (
                WORD << CLASS_SHIFT
            )
            if not is_space:
                trimmed_length, original_end = kept + ONE, origins[i + ONE]
            origins[kept] = origins[i]
            kept += ONE
    origins[trimmed_length] = original_end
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
        if u64(chars[start]) >> CLASS_SHIFT != UNSPACED:
            starts[kept], ends[kept], hashes[kept] = start, end, state
            kept += ONE
            continue
        # Find the end of the run.
        while i < count and starts[i] == end and u64(chars[end]) >> CLASS_SHIFT == UNSPACED:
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

    Whatever lies between two units becomes a single space, which is also a token.
    """
    kept = ZERO
    for i in range(count):
        if i and starts[i] != ends[i - ONE]:
            chars[kept] = u64(32)
            kept += ONE
        for j in range(u64(starts[i]), u64(ends[i])):
            chars[kept] = chars[j]
            kept += ONE
    for i in range(kept):
        starts[i], ends[i], hashes[i] = i, i + ONE, _update_hash(ZERO, chars[i], HASH_MULTIPLIER)
    return kept


@kernel(
    "uint8[]", "int64[]", "uint32[]", "uint8[]", "uint64[]", "int64", "boolean",
    "uint32[][]!", "uint64[]!", "int64[]!",
)  # fmt: skip
def scan(
    data: U8,
    offsets: I64,
    table: U32,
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
        stop_symbols: A flag for each code point, set for those to remove. Empty if there are none.
        stop_words: The number of units in the longest stop word, followed by the sorted hashes of
            all the stop words. Empty if there are none.
        emit: What to hash: `WORDS`, `CHARACTERS` or `UNITS`.
        locate: Fill in `starts` even if hashing does not need it. `UNITS` always fills it in.
        scratch: Four rows of working space: `chars`, `origins`, `starts` and `ends`. Afterwards
            they describe the last text.
        hashes: Receives the hashes.
        bounds: Receives their ranges. Those of text `i` are `hashes[bounds[i] : bounds[i + 1]]`.

    Returns:
        0 on success, or `BUFFER_TOO_SMALL` if `scratch` or `hashes` needs to be longer.
    """
    chars, origins, starts, ends = scratch[0], scratch[1], scratch[2], scratch[3]
    bounds[0] = 0
    for text in range(len(offsets) - 1):
        position, end = u64(offsets[text]), u64(offsets[text + 1])
        text_hashes = hashes[bounds[text] :]
        if end - position >= u64(len(chars)):
            return BUFFER_TOO_SMALL
        # The units of a token list are final: they are not filtered, split or grouped in step 4.
        units_are_final = position < end and data[position] == TOKEN_LIST

        # Steps 1 and 2: normalise. ASCII has nothing to compose.
        length, non_ascii = _decompose(data, position, end, table, stop_symbols, chars, origins)
        if length >= u64(min(len(chars), len(text_hashes))):
            return BUFFER_TOO_SMALL
        has_unspaced = False
        if non_ascii or (len(stop_symbols) and not units_are_final):
            length, has_unspaced = _compose(chars, origins, length, table, stop_symbols)

        # Step 3: find the units. If there are none, make the text one word and try once more.
        count = ZERO
        while length:
            count = _split_units(chars, length, ends, text_hashes)
            if count:
                break
            length, units_are_final = _join_symbols(chars, origins, length), True

        # Find where each unit starts, if anything needs that. For UNITS, also add the weights.
        if locate or has_unspaced or emit != WORDS or len(stop_words):
            start = ZERO
            for i in range(count):
                while u64(chars[start]) >> CLASS_SHIFT < WORD:
                    start += ONE
                starts[i] = start
                if emit == UNITS:
                    code_point = min(u64(chars[start]) & CODE_POINT, PAIR_TABLE_START - ONE)
                    char_class = u64(chars[start]) >> CLASS_SHIFT
                    if units_are_final and ends[i] == start + ONE:
                        # A token of one character weighs the same as it would in a text.
                        char_class = max(u64(table[code_point]) >> CLASS_SHIFT, WORD)
                    text_hashes[i] = (text_hashes[i] << UNIT_WEIGHT_BITS) | (char_class - WORD)
                start = u64(ends[i])

        # Step 4: turn the units into tokens.
        if emit != UNITS and not units_are_final:
            if len(stop_words):
                count = _drop_stop_words(starts, ends, text_hashes, count, stop_words)
            if emit == CHARACTERS:
                count = _split_into_characters(chars, starts, ends, text_hashes, count)
            elif has_unspaced:
                count = _group_into_windows(chars, starts, ends, text_hashes, count)
        bounds[text + 1] = bounds[text] + np.int64(count)
    return 0
