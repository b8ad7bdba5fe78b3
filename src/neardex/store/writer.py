"""Adding and removing documents, and keeping the postings in step."""

from collections.abc import Sequence

import numpy as np

from neardex.sketch.sketcher import Sketches
from neardex.store import blobs, documents, merging, segments, state
from neardex.store.documents import Rows
from neardex.store.segments import KEYS, Segment
from neardex.store.snapshot import Snapshot

PENDING_POSTINGS = 2**15
"""When the pending documents have this many postings, they become a segment."""

MERGE_EFFORT = 1.5
"""Postings that each merge moves for each one written, so it ends before its successor starts."""

_LEAST_WEIGHT = 16  # With few bands, the pending documents must still be quick to read.


def append(snapshot: Snapshot, rows: Rows, sketches: Sketches, texts: Sequence[bytes]) -> range:
    """Store new documents. Of `rows`, the ids, digests, times and metadata are used."""
    current = snapshot.state
    numbers = range(current.next_number, current.next_number + len(rows.ids))
    if not numbers:
        return numbers
    insert(snapshot, rows._replace(numbers=numbers), sketches)
    if snapshot.sketcher.settings.store_text:
        blobs.write(snapshot, "texts", numbers, texts)
    snapshot.state = current._replace(
        next_number=numbers.stop,
        documents=current.documents + len(numbers),
        pending=current.pending + weight(snapshot, sketches),
    )
    if snapshot.state.pending >= PENDING_POSTINGS:
        flush(snapshot, numbers, sketches)
    state.save(snapshot, snapshot.state)
    return numbers


def insert(snapshot: Snapshot, rows: Rows, sketches: Sketches) -> None:
    documents.insert(snapshot, rows, sketches.signatures)
    if sketches.fingerprints is not None:
        blobs.write(snapshot, "fingerprints", rows.numbers, sketches.fingerprints)


def weight(snapshot: Snapshot, sketches: Sketches) -> int:
    """About how many postings these sketches have."""
    bands = max(snapshot.sketcher.banding.bands, _LEAST_WEIGHT)
    return bands * len(sketches.signatures) + sum(map(len, sketches.fingerprints or ())) // 8


def flush(snapshot: Snapshot, numbers: Sequence[int] = (), fresh: Sketches | None = None) -> None:
    """Make segments of the pending documents. The newest of them may be given, as `fresh`."""
    current = snapshot.state
    stop = numbers[0] if numbers else current.next_number
    parts = [
        (rows.numbers, snapshot.sketches(rows)) for rows in snapshot.scan(current.flushed, stop)
    ]
    if fresh:
        parts.append((numbers, fresh))
    if parts:
        everyone = [number for part, _ in parts for number in part]
        write_segments(snapshot, everyone, Sketches.joined([sketches for _, sketches in parts]))
    snapshot.state = current._replace(
        flushed=current.next_number, pending=0, layout=state.new_token()
    )
    merge(snapshot, current.pending)


def write_segments(snapshot: Snapshot, numbers: Sequence[int], sketches: Sketches) -> None:
    number = max((segment.number for segment in segments.load(snapshot)), default=0)
    for kind in snapshot.kinds:
        postings = snapshot.postings(kind, numbers, sketches, numbers[0])
        if len(postings):
            number += 1
            segment = Segment(
                number=number,
                kind=kind,
                first=numbers[0],
                last=numbers[-1],
                documents=len(numbers),
                blocks=segments.blocks_needed(len(postings)),
            )
            segments.append(snapshot, segment, postings, KEYS)


def merge(snapshot: Snapshot, postings_changed: int, everything: bool = False) -> bool:
    """Do the share of merging that a write of this size owes."""
    budget = max(int(MERGE_EFFORT * postings_changed), 2 * PENDING_POSTINGS)
    if everything:
        budget = merging.STEP_POSTINGS
    worked = merging.work(snapshot, budget, everything)
    if worked:
        snapshot.state = snapshot.state._replace(layout=state.new_token())
    return worked


def steps_to_merge_all(snapshot: Snapshot) -> int:
    """More than enough calls of `merge` to finish the merges under way and then join the rest."""
    current = segments.load(snapshot)
    return 4 * sum(each.postings for each in current) // merging.STEP_POSTINGS + 2 * len(current)


def remove(snapshot: Snapshot, numbers: Sequence[int]) -> None:
    """Delete stored documents. Their postings go stale, and are left out by a later merge."""
    if not numbers:
        return
    settings = snapshot.sketcher.settings
    snapshot.delete("documents", numbers)
    if settings.store_text:
        snapshot.delete("texts", numbers)
    if settings.passages:
        snapshot.delete("fingerprints", numbers)
    snapshot.state = snapshot.state._replace(documents=snapshot.state.documents - len(numbers))

    gone = np.sort(np.array(numbers, np.int64))
    stale, half_dead = 0, False
    for segment in segments.load(snapshot) if gone[0] < snapshot.state.flushed else ():
        # In mid-merge the new segment takes the note, since the old ones are about to go.
        mine = gone[gone.searchsorted(segment.first) : gone.searchsorted(segment.last, "right")]
        if len(mine) and not segment.target:
            segments.note_removed(snapshot, segment, (mine - segment.first).view(np.uint64))
            stale += len(mine) * segment.postings // max(segment.documents, 1)
            half_dead |= 2 * segment.dead >= segment.documents
    if half_dead:
        merge(snapshot, stale)
    state.save(snapshot, snapshot.state)
