"""How the scanner packs a character into 32 bits, and the helpers that read one."""

from typing import Any

import numpy as np

from neardex.jit import U32, helper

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
EXPANDS = u64(3)  # This class occurs only in the table of `normalisation`.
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
