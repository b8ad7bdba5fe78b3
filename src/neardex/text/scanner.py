"""The tokenizer's kernel, `scan`, which turns UTF-8 texts into one hash for each token.

Signatures are stored, so the tokens must not depend on the version of Python. The kernel therefore
reads Unicode 14 from its own table, `unicode14.npz`, and the data for the `symbols` and `fold`
settings from `rules14.npz`. It also does its own normalisation, so that it can track each
character's offset in the original text.

`scan` takes each text through these steps:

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

- `chars` holds the normalised characters, packed as `characters` describes.
- `origins` holds the offset of each of those characters in the original text. It is empty
  when the offsets are not needed, which saves time and memory.
- `starts` and `ends` hold the range of `chars` that each unit or token covers.
- `hashes` holds the hash of each unit or token.

Indices are unsigned, because numba tests a signed index for being negative at every access.
"""

import numpy as np

from neardex.jit import I64, U8, U32, U64, kernel
from neardex.text.characters import ONE, SYMBOL_TOKEN, UNSPACED, WORD, ZERO, class_of, look_up, u64
from neardex.text.folding import expand_ligatures, fold_letters, fold_look_alikes, has_several
from neardex.text.normalisation import PAIR_TABLE_START, TOKEN_LIST, compose, decompose
from neardex.text.symbols import mark_symbols
from neardex.text.units import (
    drop_stop_words,
    group_into_windows,
    join_symbols,
    split_into_characters,
    split_units,
)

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
