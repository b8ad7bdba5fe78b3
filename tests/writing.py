"""Seeded texts, and the oracles that results are checked against."""

import functools
import random

import numpy as np


def words(seed, count=60):
    """Words that share no shingle with those of another seed."""
    rng = random.Random(f"words {seed}")
    return [f"w{rng.randrange(10**6)}" for _ in range(count)]


@functools.lru_cache(maxsize=10_000, typed=True)
def text(seed, count=60):
    return " ".join(words(seed, count))


def edited(original, changes, seed=0):
    """`original` with that many of its words replaced."""
    rng, parts = random.Random(f"edit {seed}"), original.split()
    for place in rng.sample(range(len(parts)), changes):
        parts[place] = f"x{rng.randrange(10**9)}"
    return " ".join(parts)


def families(count, size, most_changes=6):
    """Documents in shuffled families of near-copies, from very alike to barely."""
    rng = random.Random(count * size)
    documents = [
        (
            f"f{family}-{member}",
            edited(text(family), rng.randint(0, most_changes), (family, member)),
        )
        for family in range(count)
        for member in range(size)
    ]
    rng.shuffle(documents)
    return documents


def shingle_set(tokens, k=3):
    return set(zip(*(tokens[i:] for i in range(k)), strict=False)) or {tuple(tokens)}


def true_jaccard(a, b):
    shared = len(a & b)
    return shared / (len(a) + len(b) - shared)


def estimated_pairs(ids, signatures, threshold):
    """Every pair at or over the threshold, by comparing every signature with every other."""
    matrix, pairs = np.array(signatures, np.uint32), {}
    for i in range(len(ids) - 1):
        scores = np.count_nonzero(matrix[i + 1 :] == matrix[i], axis=1) / matrix.shape[1]
        for j in np.flatnonzero(scores >= threshold):
            pairs[ids[i], ids[i + 1 + j]] = float(scores[j])
    return pairs


def kept_in_place_of(texts, order, threshold=0.7, groups=None):
    """For each text, the position of the one that is kept for it, by true similarity.

    The texts are taken in `order`, and each is compared with every one kept so far in its group.
    """
    sets, kept, result = [shingle_set(text.split()) for text in texts], [], [None] * len(texts)
    for row in order:
        alike = (
            other
            for other in kept
            if texts[row].strip()
            and (groups is None or groups[row] == groups[other])
            and true_jaccard(sets[row], sets[other]) >= threshold
        )
        result[row] = next(alike, row)
        if result[row] == row:
            kept.append(row)
    return result


def preferred_order(keep, texts, scores):
    """The positions in the order that a rule for keeping prefers. Its field holds `scores`."""
    keys = {
        "first": lambda row: row,
        "last": lambda row: -row,
        "longest": lambda row: -len(texts[row]),
        "max": lambda row: (scores[row] is None, -(scores[row] or 0)),
        "min": lambda row: (scores[row] is None, scores[row] or 0),
    }
    return sorted(range(len(texts)), key=keys[keep.partition(":")[0]])


KEEP_RULES = ("first", "last", "longest", "max:score", "min:score")


def shrink_segments(set_attribute=setattr):
    from neardex.store import segments, writer

    set_attribute(writer, "PENDING_POSTINGS", 60)
    set_attribute(segments, "FAN_OUT", 3)
    set_attribute(segments, "STEP_POSTINGS", 100)
    set_attribute(segments, "BLOCK_POSTINGS", 16)
