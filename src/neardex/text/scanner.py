"""The tokenizer's kernel: UTF-8 in, one hash per token out.

It reads Unicode 14 from a table (`unicode14.npz`), never from the running Python, because
signatures are stored data. It normalises by itself so that each character keeps its offset in the
original text.

A *character* here is 32 bits: a code point, its rank in canonical ordering, two flags and a class.
Indices are unsigned, which spares the inner loops a test for negative ones.
"""

from typing import Any

import numpy as np

from neardex.jit import I64, U8, U32, U64, helper, kernel

u: Any = np.uint64
ZERO, ONE, TWO = u(0), u(1), u(2)

CODE_POINT = u(0x1FFFFF)
RANK_SHIFT, RANK_MASK = u(21), u(63)
COMPOSES = u(1 << 27)  # May combine with an earlier character.
MARK = u(1 << 28)
CLASS_SHIFT = u(29)
SPACE, SYMBOL = u(0), u(1)
EXPANDS = u(3)  # In the table only: the code point bits are a position, the rank bits a length.
WORD = u(4)
HAN = u(5)  # Han, kana and Yi: each character is a token.
UNSPACED = u(6)  # Thai and its like: no spaces, and several characters to a word.

# The table holds each code point's canonical form, then a hash table of (first, second, composed)
# triples, then the expansions.
PAIRS, PAIR_BITS = u(0x110000), u(15)
PAIR_SLOTS = u(1 << 15)
LONGEST_EXPANSION = u(18)
LONGEST_MARK_RUN = u(30)  # Unicode's stream-safe limit, which keeps reordering linear.

TOKEN_LIST = u(0xFF)  # Starts a list of ready tokens and ends each of them. Never valid UTF-8.
EMPTY_TOKEN = u(0x110000)
WINDOW = u(7)  # Characters in a token of an unspaced script.
STEP = u(0x9E3779B97F4A7C15)
PHRASE_STEP = u(0xD6E8FEB86659FD93)

# What to emit.
WORDS, CHARACTERS, UNITS = 0, 1, 2
UNIT_WEIGHT_BITS = u(2)  # A unit's low bits: 0 for a word, 1 for half of one, 2 for a quarter.
NO_ROOM = -1


@helper
def pair_slot(first: Any, second: Any) -> Any:
    return (((first << RANK_SHIFT) | second) * STEP) >> (u(64) - PAIR_BITS)


@helper
def _absorb(state: Any, character: Any, step: Any) -> Any:
    return state * step + (u(character) | ~CODE_POINT)


@helper
def _rank(character: Any) -> Any:
    return (u(character) >> RANK_SHIFT) & RANK_MASK


@helper
def _decompose(
    data: U8, at: Any, end: Any, table: U32, stop_symbols: U8, chars: U32, origins: U32
) -> Any:
    """Fold and decompose one text. Returns its length, and whether it holds more than ASCII."""
    given = at < end and data[at] == TOKEN_LIST
    at += u(given)
    room = u(len(chars)) - LONGEST_EXPANSION - TWO
    n = origin = ZERO
    wide = False
    while at < end:
        point = u(data[at])
        if point < u(0x80) and not given:
            to_chars, to_origin = n - at, origin - at
            while at < end and data[at] < 0x80:
                chars[at + to_chars] = table[data[at]]
                origins[at + to_chars] = at + to_origin
                at += ONE
            n, origin = at + to_chars, at + to_origin
            continue
        at += ONE
        if n + (end - at) >= room:
            return u(len(chars)), False
        if point == TOKEN_LIST:
            if n == ZERO or chars[n - ONE] == ZERO:
                chars[n] = EMPTY_TOKEN | (WORD << CLASS_SHIFT)
                n += ONE
            chars[n] = ZERO
            n += ONE
            continue
        if point >= u(0x80):
            more = ONE + u(point >= u(0xE0)) + u(point >= u(0xF0))
            point &= u(0x3F) >> more
            stop = min(at + more, end)
            while at < stop:
                point = (point << u(6)) | (u(data[at]) & u(0x3F))
                at += ONE
        if given:
            chars[n] = point | (WORD << CLASS_SHIFT)
            n += ONE
            continue
        wide = True
        source, count = min(point, PAIRS - ONE), ONE
        if len(stop_symbols) and stop_symbols[source]:
            count = ZERO  # Before normalisation too, which would turn № into two letters.
        elif u(table[source]) >> CLASS_SHIFT == EXPANDS:
            source, count = u(table[source]) & CODE_POINT, _rank(table[source])
        for i in range(source, source + count):
            place, rank = n, _rank(table[i])
            while rank and place and n - place < LONGEST_MARK_RUN:
                if _rank(chars[place - ONE]) <= rank:
                    break
                chars[place] = chars[place - ONE]
                place -= ONE
            chars[place] = table[i]
            origins[n] = origin
            n += ONE
        origin += ONE
    origins[n] = origin
    return n, wide


@helper
def _compose(chars: U32, origins: U32, n: Any, table: U32, stop_symbols: U8) -> Any:
    """Compose in place and drop stop symbols. Returns the length, and if any script is unspaced."""
    kept = starter = ZERO
    unspaced = False
    for i in range(n):
        character = u(chars[i])
        if kept and character & COMPOSES:
            before = _rank(chars[kept - ONE])
            if before == ZERO or before < _rank(character):
                first, second = u(chars[starter]) & CODE_POINT, character & CODE_POINT
                slot = pair_slot(first, second)
                entry = PAIRS + slot * u(3)
                while table[entry] and (table[entry] != first or table[entry + ONE] != second):
                    slot = (slot + ONE) % PAIR_SLOTS
                    entry = PAIRS + slot * u(3)
                if table[entry]:
                    chars[starter] = table[entry + TWO]
                    continue
        if character & MARK and (kept == ZERO or u(chars[kept - ONE]) >> CLASS_SHIFT < WORD):
            # A mark on a symbol (a keycap, a lone accent) starts no word.
            character = (character & ~(u(7) << CLASS_SHIFT)) | (SYMBOL << CLASS_SHIFT)
        if _rank(character) == ZERO:
            starter = kept
        unspaced |= character >> CLASS_SHIFT == UNSPACED
        chars[kept] = character
        origins[kept] = origins[i]
        kept += ONE
    origins[kept] = origins[n]
    if len(stop_symbols):
        n, kept = kept, ZERO
        for i in range(n):
            chars[kept] = chars[i]
            origins[kept] = origins[i]
            kept += u(stop_symbols[u(chars[i]) & CODE_POINT] == 0)
        origins[kept] = origins[n]
    return kept, unspaced


@helper
def _split(chars: U32, n: Any, ends: U32, hashes: U64) -> Any:
    """Find and hash the units (words and lone characters), with no branch to mispredict."""
    chars[n] = ZERO
    count = state = continues = ZERO
    character = u(chars[0])
    in_word = u(character >> CLASS_SHIFT == WORD)
    for i in range(ONE, n + ONE):
        following = u(chars[i])
        state = _absorb(state, character, STEP * continues)
        hashes[count] = state
        ends[count] = i
        next_in_word = u(following >> CLASS_SHIFT == WORD)
        continues = in_word & next_in_word
        count += (character >> u(31)) - continues
        character, in_word = following, next_in_word
    return count


@helper
def _join_symbols(chars: U32, origins: U32, n: Any) -> Any:
    """Make one word of a text that has none, so that it matches only its own copies."""
    kept = solid = ZERO
    end = origins[n]
    for i in range(n):
        space = u(chars[i]) >> CLASS_SHIFT == SPACE
        if not space or (kept and kept == solid):
            chars[kept] = (u(32) if space else u(chars[i]) & CODE_POINT) | (WORD << CLASS_SHIFT)
            if not space:
                solid, end = kept + ONE, origins[i + ONE]
            origins[kept] = origins[i]
            kept += ONE
    origins[solid] = end
    return solid


@helper
def _drop_phrases(starts: U32, ends: U32, hashes: U64, count: Any, phrases: U64) -> Any:
    """Drop stop words. `phrases` is the most units in one, then their sorted hashes."""
    kept = dropped_until = ZERO
    for i in range(count):
        state = ZERO
        for j in range(i, min(i + phrases[0], count)):
            state = state * PHRASE_STEP + (hashes[j] ^ (hashes[j] >> u(32)))
            low, high = ONE, u(len(phrases)) - ONE
            while low < high:
                middle = (low + high) >> ONE
                low, high = (middle + ONE, high) if phrases[middle] < state else (low, middle)
            if phrases[low] == state:
                dropped_until = max(dropped_until, j + ONE)
        starts[kept], ends[kept], hashes[kept] = starts[i], ends[i], hashes[i]
        kept += u(i >= dropped_until)
    return kept


@helper
def _overlap(chars: U32, starts: U32, ends: U32, hashes: U64, count: Any) -> Any:
    """Replace each run of unspaced characters with its overlapping windows."""
    kept = i = ZERO
    while i < count:
        start, state = u(starts[i]), hashes[i]
        end = u(ends[i])
        i += ONE
        if u(chars[start]) >> CLASS_SHIFT != UNSPACED:
            starts[kept], ends[kept], hashes[kept] = start, end, state
            kept += ONE
            continue
        while i < count and starts[i] == end and u(chars[end]) >> CLASS_SHIFT == UNSPACED:
            end += ONE
            i += ONE
        width = min(WINDOW, end - start)
        for first in range(start, end - width + ONE):
            state = ZERO
            for j in range(first, first + width):
                state = _absorb(state, chars[j], STEP)
            starts[kept], ends[kept], hashes[kept] = first, first + width, state
            kept += ONE
    return kept


@helper
def _spell_out(chars: U32, starts: U32, ends: U32, hashes: U64, count: Any) -> Any:
    """Make a token of each character of the words, and of one space between two words."""
    kept = ZERO
    for i in range(count):
        if i and starts[i] != ends[i - ONE]:
            chars[kept] = u(32)
            kept += ONE
        for j in range(u(starts[i]), u(ends[i])):
            chars[kept] = chars[j]
            kept += ONE
    for i in range(kept):
        starts[i], ends[i], hashes[i] = i, i + ONE, _absorb(ZERO, chars[i], STEP)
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
    """Hash the tokens of each text of `data` into `hashes[bounds[i]:bounds[i + 1]]`.

    With `locate`, `scratch` is left holding the last text's characters, their original offsets,
    and where each token starts and ends. Returns `NO_ROOM` if an output array is too short.
    """
    chars, origins, starts, ends = scratch[0], scratch[1], scratch[2], scratch[3]
    bounds[0] = 0
    for text in range(len(offsets) - 1):
        at, end = u(offsets[text]), u(offsets[text + 1])
        out = hashes[bounds[text] :]
        if end - at >= u(len(chars)):
            return NO_ROOM
        given = at < end and data[at] == TOKEN_LIST
        n, wide = _decompose(data, at, end, table, stop_symbols, chars, origins)
        if n >= u(min(len(chars), len(out))):
            return NO_ROOM
        unspaced = False
        if wide or (len(stop_symbols) and not given):
            n, unspaced = _compose(chars, origins, n, table, stop_symbols)
        count = ZERO
        while n:
            count = _split(chars, n, ends, out)
            if count:
                break
            n, given = _join_symbols(chars, origins, n), True
        if locate or unspaced or emit != WORDS or len(stop_words):
            start = ZERO
            for i in range(count):
                while u(chars[start]) >> CLASS_SHIFT < WORD:
                    start += ONE
                starts[i] = start
                if emit == UNITS:
                    point = min(u(chars[start]) & CODE_POINT, PAIRS - ONE)
                    kind = u(chars[start]) >> CLASS_SHIFT
                    if given and ends[i] == start + ONE:
                        kind = max(u(table[point]) >> CLASS_SHIFT, WORD)
                    out[i] = (out[i] << UNIT_WEIGHT_BITS) | (kind - WORD)
                start = u(ends[i])
        if emit != UNITS and not given:
            if len(stop_words):
                count = _drop_phrases(starts, ends, out, count, stop_words)
            if emit == CHARACTERS:
                count = _spell_out(chars, starts, ends, out, count)
            elif unspaced:
                count = _overlap(chars, starts, ends, out, count)
        bounds[text + 1] = bounds[text] + np.int64(count)
    return 0
