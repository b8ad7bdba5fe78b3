"""Merging small segments into larger ones, a slice of the range of keys at a time.

A merge of any size is spread over many writes, so that none of them stalls. Until it is finished,
the new segment answers for the keys that it has reached, and the old ones answer for the rest.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from neardex.sketch import sorting
from neardex.sketch.lsh import OFFSET_BITS, OFFSET_MASK
from neardex.store import segments
from neardex.store.executor import Executor
from neardex.store.segments import KEY_COUNT, PostingKind, Segment

FAN_OUT = 8
"""Segments are merged when this many neighbours are of similar size."""
ID_FAN_OUT = 2
"""Ids are few, so merging them is cheap, but every new document is looked for in each segment."""
STEP_POSTINGS = 2**20
"""The most postings that one step holds in memory."""
MAX_POSTINGS = 2**30
MAX_DOCUMENT_RANGE = 2**OFFSET_BITS


def advance_merges(
    executor: Executor, budget: int, merge_all: bool = False, only: PostingKind | None = None
) -> bool:
    """Start the merges that are due, and advance each unfinished one by about `budget` postings.

    With `merge_all`, a merge is due wherever segments can be joined or have removed documents.
    `only` leaves other kinds of segment alone. Returns whether there was anything to do.
    """
    # A finished merge may make another one due, which gets a budget of its own. The number of a
    # dropped segment can be used again, so a merge is known by its range of documents too.
    spent: Counter[tuple[int, int, int]] = Counter()
    while True:
        current = segments.load(executor)
        kinds = {segment.kind for segment in current if only in (None, segment.kind)}
        for kind in kinds:
            neighbours = [each for each in current if each.kind == kind and not each.target]
            if inputs := _choose_inputs(neighbours, merge_all):
                number = max(each.number for each in current) + 1
                current.append(_start_merge(executor, inputs, number))
        unfinished = [each for each in current if each.high < KEY_COUNT and each.kind in kinds]
        outputs = {(each.number, each.first, each.last): each for each in unfinished}
        with_budget_left = [key for key in outputs if spent[key] < budget]
        if not with_budget_left:
            return bool(spent)
        for key in with_budget_left:
            inputs = [segment for segment in current if segment.target == outputs[key].number]
            step_size = min(budget - spent[key], STEP_POSTINGS)
            spent[key] += _merge_step(executor, outputs[key], inputs, step_size)


def _choose_inputs(neighbours: Sequence[Segment], merge_all: bool) -> Sequence[Segment]:
    """Return the segments to merge next, if any.

    Merging only neighbours of similar size means that each posting is rewritten just a few times.
    Failing that, a segment is rewritten by itself once half of its documents have been removed.
    """
    for start in range(len(neighbours)):
        chosen: Sequence[Segment] = ()
        total = largest = 0
        fan_out = ID_FAN_OUT if neighbours[start].kind == PostingKind.IDS else FAN_OUT
        for end, segment in enumerate(neighbours[start:], start + 1):
            total, largest = total + segment.postings, max(largest, segment.postings)
            too_wide = segment.last - neighbours[start].first >= MAX_DOCUMENT_RANGE
            if segment.is_merging or too_wide or total > MAX_POSTINGS:
                break
            similar_sizes = end - start >= fan_out and 4 * total >= 3 * fan_out * largest
            if similar_sizes or (merge_all and end - start > 1):
                chosen = neighbours[start:end]
        if chosen:
            return chosen
    for segment in neighbours:
        half_removed = 2 * segment.dead >= segment.documents
        if segment.dead and not segment.is_merging and (merge_all or half_removed):
            return [segment]
    return ()


def _start_merge(executor: Executor, inputs: Sequence[Segment], number: int) -> Segment:
    """Create the empty output segment, and point the inputs at it."""
    remaining = [max(segment.documents - segment.dead, 0) for segment in inputs]
    expected_postings = sum(
        max(segment.postings * count // max(segment.documents, 1), segment.postings // 8)
        for segment, count in zip(inputs, remaining, strict=True)
    )
    output = Segment(
        number=number,
        kind=inputs[0].kind,
        first=inputs[0].first,
        last=inputs[-1].last,
        documents=sum(remaining),
        blocks=segments.blocks_needed(expected_postings),
    )
    segments.insert(executor, output)
    for segment in inputs:
        segments.combine_removals(executor, segment)
        segment.target = number
        segments.save(executor, segment)
    return output


def _merge_step(executor: Executor, output: Segment, inputs: Sequence[Segment], size: int) -> int:
    """Move the next `size` postings or so from `inputs` to `output`. Returns how many it read."""
    total = max(sum(segment.postings for segment in inputs), 1)
    stop_block = output.block_of(output.high) + max(size * output.blocks // total, 1)
    high = output.first_key(min(stop_block, output.blocks))
    parts, postings_read = [np.empty(0, np.uint64)], 0
    for segment in inputs:
        is_present = None
        if segment.dead:
            is_present = np.ones(segment.last - segment.first + 1, np.bool_)
            is_present[segments.removed_offsets(executor, segment)] = False
        for postings in segments.read(executor, segment, high=high):
            postings_read += len(postings)
            kept = postings if is_present is None else postings[is_present[postings & OFFSET_MASK]]
            parts.append(kept + np.uint64(segment.first - output.first))
        if high == KEY_COUNT:
            segments.drop(executor, segment)
        else:
            segments.discard_below(executor, segment, high)
            segments.save(executor, segment)
    segments.append(executor, output, sorting.sort(np.concatenate(parts)), high)
    if high == KEY_COUNT and not output.postings:
        segments.drop(executor, output)
    return postings_read + 1  # Even a step over an empty slice must use up some of the budget.
