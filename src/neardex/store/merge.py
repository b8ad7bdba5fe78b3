"""Merging small segments into larger ones, a slice of the range of keys at a time.

A merge of any size is spread over many writes, so that none of them stalls. Searches go on using
its inputs until the output is complete, and then the one takes the place of the others.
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


def advance_merges(executor: Executor, budget: int, merge_all: bool = False) -> bool:
    """Start the merges that are due, and advance each unfinished one by about `budget` postings.

    With `merge_all`, a merge is due wherever segments can be joined or have removed documents.
    Returns whether there was anything to do.
    """
    spent: Counter[int] = Counter()
    while True:  # A finished merge may make another one due, which gets a budget of its own.
        current = segments.load(executor)
        for kind in PostingKind:
            neighbours = [each for each in current if each.kind == kind and not each.target]
            if inputs := _choose_inputs(neighbours, merge_all):
                current.append(_start_merge(executor, inputs))
        outputs = [each for each in current if not each.is_complete and spent[each.token] < budget]
        if not outputs:
            return bool(spent)
        for output in outputs:
            inputs = [segment for segment in current if segment.target == output.number]
            step_size = min(budget - spent[output.token], STEP_POSTINGS)
            spent[output.token] += _merge_step(executor, output, inputs, step_size)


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
            if not segment.is_complete or too_wide or total > MAX_POSTINGS:
                break
            similar_sizes = end - start >= fan_out and 4 * total >= 3 * fan_out * largest
            if similar_sizes or (merge_all and end - start > 1):
                chosen = neighbours[start:end]
        if chosen:
            return chosen
    for segment in neighbours:
        half_removed = 2 * segment.dead >= segment.documents
        if segment.dead and segment.is_complete and (merge_all or half_removed):
            return [segment]
    return ()


def _start_merge(executor: Executor, inputs: Sequence[Segment]) -> Segment:
    """Create the empty output segment, and point the inputs at it."""
    remaining = [max(segment.documents - segment.dead, 0) for segment in inputs]
    postings = sum(
        max(segment.postings * count // max(segment.documents, 1), segment.postings // 8)
        for segment, count in zip(inputs, remaining, strict=True)
    )
    numbers = range(inputs[0].first, inputs[-1].last + 1)
    output = segments.new(executor, inputs[0].kind, numbers, sum(remaining), postings)
    segments.save(executor, output)
    for segment in inputs:
        # Each step reads all of the segment's removals, so they are put into one row.
        offsets = segments.removed_offsets(executor, segment)
        executor.delete_range("removals", segment.rows.start, segment.rows.stop)
        segment.target, segment.dead = output.number, 0
        segments.record_removals(executor, segment, offsets)
    return output


def _merge_step(executor: Executor, output: Segment, inputs: Sequence[Segment], size: int) -> int:
    """Copy the next `size` postings or so from `inputs` to `output`. Returns how many it read."""
    total = max(sum(segment.postings for segment in inputs), 1)
    stop_block = output.block_of(output.high) + max(size * output.blocks // total, 1)
    high = min(-(-stop_block * KEY_COUNT // output.blocks), KEY_COUNT)
    parts, postings_read = [np.empty(0, np.uint64)], 0
    for segment in inputs:
        is_present = np.ones(len(segment.numbers) if segment.dead else 0, np.bool_)
        is_present[segments.removed_offsets(executor, segment)] = False
        for postings in segments.read(executor, segment, output.high, high):
            postings_read += len(postings)
            kept = postings[is_present[postings & OFFSET_MASK]] if segment.dead else postings
            parts.append(kept + np.uint64(segment.first - output.first))
        if high == KEY_COUNT:
            segments.drop(executor, segment)
    segments.append(executor, output, sorting.sort(np.concatenate(parts)), high)
    if output.is_complete and not output.postings:
        segments.drop(executor, output)
    return postings_read + 1  # Even a step over an empty slice must use up some of the budget.
