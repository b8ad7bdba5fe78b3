"""Making spelling variants equal, which is step 3 of `scanner`."""

from typing import Any

import numpy as np

from neardex.jit import U8, U32, helper
from neardex.text.characters import ONE, WORD, ZERO, as_letter, class_of, copy_origin, look_up, u64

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
