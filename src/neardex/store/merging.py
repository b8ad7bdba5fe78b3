"""Merging segments, a slice of the key range at a time.

A merge of any size is spread over many writes, so none of them stalls. Meanwhile the new segment
answers for the keys it has reached, and the old ones for the rest.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from neardex.sketch import sorting
from neardex.sketch.lsh import OFFSET_BITS, OFFSET_MASK
from neardex.store import segments
from neardex.store.segments import KEYS, Segment
from neardex.store.session import Session

FAN_OUT = 8
STEP_POSTINGS = 2**20
MAX_POSTINGS = 2**30
MAX_SPAN = 2**OFFSET_BITS


def work(session: Session, budget: int, everything: bool = False) -> bool:
    """Move each merge that is due on by about `budget` postings. Returns whether any was due.

    With `everything`, all segments that can be joined or cleaned are due.
    """
    spent: Counter[tuple[int, int, int]] = Counter()
    while True:
        current = segments.load(session)
        for kind in {segment.kind for segment in current}:
            row = [s for s in current if s.kind == kind and not s.target]
            if inputs := _due(row, everything):
                current.append(_start(session, inputs, max(s.number for s in current) + 1))
        unfinished = {(s.number, s.first, s.last): s for s in current if s.high < KEYS}
        owed = [merge for merge in unfinished if spent[merge] < budget]
        if not owed:
            return bool(spent)
        for merge in owed:
            inputs = [segment for segment in current if segment.target == merge[0]]
            step = min(budget - spent[merge], STEP_POSTINGS)
            spent[merge] += _step(session, unfinished[merge], inputs, step)


def _due(row: Sequence[Segment], everything: bool) -> Sequence[Segment]:
    """Neighbours of like size, so a posting is rewritten only a few times; or a half-dead one."""
    for start in range(len(row)):
        best: Sequence[Segment] = ()
        total = largest = 0
        for end, segment in enumerate(row[start:], start + 1):
            total, largest = total + segment.postings, max(largest, segment.postings)
            too_wide = segment.last - row[start].first >= MAX_SPAN
            if not segment.whole or too_wide or total > MAX_POSTINGS:
                break
            alike = end - start >= FAN_OUT and 4 * total >= 3 * FAN_OUT * largest
            if alike or (everything and end - start > 1):
                best = row[start:end]
        if best:
            return best
    for segment in row:
        if segment.whole and segment.dead and (everything or 2 * segment.dead >= segment.documents):
            return [segment]
    return ()


def _start(session: Session, inputs: Sequence[Segment], number: int) -> Segment:
    alive = [max(segment.documents - segment.dead, 0) for segment in inputs]
    expected = sum(
        max(segment.postings * count // max(segment.documents, 1), segment.postings // 8)
        for segment, count in zip(inputs, alive, strict=True)
    )
    output = Segment(
        number=number,
        kind=inputs[0].kind,
        first=inputs[0].first,
        last=inputs[-1].last,
        documents=sum(alive),
        blocks=segments.blocks_needed(expected),
    )
    segments.save(session, output)
    for segment in inputs:
        segments.gather_removals(session, segment)
        segment.target = number
        segments.save(session, segment)
    return output


def _step(session: Session, output: Segment, inputs: Sequence[Segment], budget: int) -> int:
    """Move the next slice of keys from `inputs` to `output`. Returns the postings read."""
    total = max(sum(segment.postings for segment in inputs), 1)
    stop = output.block_of(output.high) + max(budget * output.blocks // total, 1)
    high = output.first_key(min(stop, output.blocks))
    parts, moved = [np.empty(0, np.uint64)], 1
    for segment in inputs:
        alive = None
        if segment.dead:
            alive = np.ones(segment.last - segment.first + 1, np.bool_)
            alive[segments.removed(session, segment)] = False
        for postings in segments.read(session, segment, high=high):
            moved += len(postings)
            kept = postings if alive is None else postings[alive[postings & OFFSET_MASK]]
            parts.append(kept + np.uint64(segment.first - output.first))
        if high == KEYS:
            segments.drop(session, segment)
        else:
            segments.discard_below(session, segment, high)
            segments.save(session, segment)
    segments.append(session, output, sorting.in_order(np.concatenate(parts)), high)
    if high == KEYS and not output.postings:
        segments.drop(session, output)
    return moved
