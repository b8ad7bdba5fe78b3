"""Finding and hashing units, and making tokens of them, which are steps 5 and 6 of `scanner`."""

from typing import Any

from neardex.jit import U32, U64, helper
from neardex.text.characters import (
    CODE_POINT,
    HASH_MULTIPLIER,
    ONE,
    SPACE,
    SYMBOL_TOKEN,
    UNSPACED,
    WORD,
    ZERO,
    as_letter,
    class_of,
    copy_origin,
    u64,
)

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

    A stop word may be a phrase of several units. `stop_words` is laid out as `scanner` describes.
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
