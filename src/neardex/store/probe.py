"""Looking keys up in the postings.

The result is a list of *hits*. A hit is a 64-bit integer that says which document shares a key
with which query: the document's number is in its high 40 bits, and the query's row in its low 24.

One call of a kernel searches every run, which it finds through a table of their addresses. Before
it searches a segment for a key, it asks the segment's *key filter*. That is a Bloom filter with all
the bits of a key in one word. It takes about a sixth of the memory of the postings, and rules out
nearly all the keys, and so the blocks, that would be looked for in vain.

A *screen* is a few bytes about each document, by which a search rules it out without reading it.
For bands that is the short signature, and for passages the number of fingerprints. A screen never
loses a match. It covers the first documents of one segment, or the pending ones.
"""

from bisect import bisect_left
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np

from neardex.jit import I64, U8, U32, U64, array_at, helper, kernel
from neardex.sketch import short
from neardex.sketch.short import count_short_agreements, shorten_value
from neardex.store import documents, postings, segments
from neardex.store.postings import Pending
from neardex.store.segments import KEY_COUNT, PostingKind, Segment
from neardex.store.transaction import Item, Transaction

u64: Any = np.uint64
# These repeat the values in `lsh`, since numba's cache would not notice a change in another file.
OFFSET_BITS, OFFSET_MASK = u64(24), u64(2**24 - 1)
MAX_HITS = 2**20
"""A lookup leaves the later queries out, rather than have many more hits than this."""
NO_MASKS = np.zeros(1, np.uint64)
NO_QUOTAS, NO_FLAGS = np.empty(0, np.int64), np.empty(0, np.uint8)
_NO_SIGNATURES = np.empty((0, 0), np.uint32)
SAMPLE = 4
_KEYS_AT_ONCE, _NEARBY = 512, 4
_FILTER_BITS, _MIN_FILTER_BITS, _FILTER_SHARE = 10, 2, 0.85
_USUAL_HITS, _MANY_PENDING_HITS = 4, 32
_LOADS_PER_READ = 4  # Reading a whole document costs about as much as loading this many.
_MISSING, _BLANK, CAN_MATCH = 0, 1, 2
# The columns of the table of runs.
_POSTINGS, _SIZE, _FILTER, _WORDS, _SCREEN, _ROWS, _FIRST, _LOW, _HIGH, _BLOCKS, _ROW = range(11)


_Workspace = tuple[U32, U64, I64, U8]


class Lookup(msgspec.Struct):
    """The keys of some queries, and what else a document needs to be a hit."""

    kind: PostingKind
    keys: U64
    bounds: I64
    """The keys of query `i` are `keys[bounds[i] : bounds[i + 1]]`. Their offsets are ignored."""
    needed: float = 0
    """For bands, the fewest agreements. For passages, the least *weight* as a share of the
    fingerprints of the shorter text. This is applied only where a screen is loaded."""
    signatures: U32 = _NO_SIGNATURES
    crowded: U8 = NO_FLAGS
    """If given, a flag for each query, which is set once one of its keys turns out to have over
    `crowd` documents. From then on, it gets only the newest few, or the oldest, for each key."""
    crowd: int = 1000
    oldest_first: int = 0
    max_hits: int = MAX_HITS
    masks: U64 = NO_MASKS
    """The masks of the partitions that every query looks in."""
    run_weight: int = 0
    """Each shared key weighs 1, and each run of consecutive shared keys this much more."""
    quotas: I64 = NO_QUOTAS
    """If given, the most hits for each key. It ends below zero for a key that had more."""

    def keep_to_partitions(self, masks: U64) -> None:
        """Have each query look in a partition of its own."""
        self.keys = self.keys ^ masks.repeat(np.diff(self.bounds))


class _Runs:
    """Where the postings of one kind are, and a table of that with a last row for pending ones."""

    def __init__(self, transaction: Transaction, kind: PostingKind) -> None:
        self.segments = transaction.segments(kind)
        self.table = np.zeros((len(self.segments) + 1, _ROW + 1), np.int64)
        self.on_disk: dict[int, range] = {}
        self.screens: list[Any] = []
        self._arrays: list[object] = []  # The kernel has only their addresses.
        for row, each in enumerate(self.segments):
            arrays = key_filter, screen, run = [transaction.cache.get(item, each) for item in Item]
            if run is None:
                self.on_disk[row] = each.rows
            self._arrays += arrays
            self.screens.append(screen)
            self.table[row, :_FIRST] = *_place(run), *_place(key_filter), *_place(screen)
            self.table[row, _FIRST:] = each.first, each.low, each.high, each.blocks, each.rows.start
        self.short_signatures = [*filter(None, self.screens)] if kind == PostingKind.BANDS else []
        self.table[-1, _FIRST : _HIGH + 1] = transaction.state.first_pending, 0, KEY_COUNT
        self.widest = max((len(each.numbers) for each in self.segments), default=0)
        self.documents = sum(each.documents for each in self.segments)
        self.workspaces: list[_Workspace] = []


def _place(array: Any) -> tuple[int, int]:
    array = getattr(array, "rows", array)
    return (0, 0) if array is None else (array.ctypes.data, len(array))


def find_hits(transaction: Transaction, lookup: Lookup) -> tuple[U64, int]:
    """Return the hits of as many of the first queries as fit in memory, and their number.

    The hits are in no order, may repeat, and may name documents that have been removed.
    """
    state, kind, derived = transaction.state, lookup.kind, transaction.cache.derived
    name = kind, state.layout
    runs: _Runs = derived.get(name) or derived.setdefault(name, _Runs(transaction, kind))
    table, bounds = runs.table, lookup.bounds
    if runs.on_disk:
        table = table.copy()
        _blocks, done = _read_blocks(transaction, runs, lookup, table)
        bounds = bounds[: done + 1]
    if ("screen", kind) in transaction.snapshot.pending:
        table, of_pending = table.copy(), pending_screen(transaction, kind)
        table[-1, _SCREEN : _ROWS + 1] = _place(of_pending)
    for screen in runs.short_signatures:
        screen.bring_up_to_date(transaction)

    pending_count = state.next_number - state.first_pending
    workspace = runs.workspaces.pop() if runs.workspaces else None
    if workspace is None or len(workspace[0]) < runs.widest + pending_count:
        spare, width = 2 * pending_count + 4096, transaction.settings.num_hashes
        workspace = _workspace(runs.widest + spare, runs.documents + spare, width)
    pending = transaction.pending(kind, postings.extend)
    hits, done = _search(table, pending, lookup, bounds, workspace)
    runs.workspaces.append(workspace)
    has_many_hits = lookup.needed and len(hits) > _USUAL_HITS * done
    if has_many_hits and _load_screens(transaction, runs, kind, hits):
        return find_hits(transaction, lookup)
    return hits, done


def find_hits_in_run(run: U64, documents: int, lookup: Lookup) -> tuple[U64, int]:
    """Like `find_hits`, for fingerprints among some postings that are not stored."""
    table, sizes = np.zeros((1, _ROW + 1), np.int64), count_postings([run], documents)
    table[0, _SCREEN : _HIGH + 1] = *_place(sizes), 0, 0, KEY_COUNT
    workspace = _workspace(documents, documents, 0)
    return _search(table, (postings.NONE, run), lookup, lookup.bounds, workspace)


def _workspace(widest: int, documents: int, num_hashes: int) -> _Workspace:
    """Its arrays have room for the worst case, but only the pages that are used take memory."""
    hits = np.empty(MAX_HITS + documents + widest + 1, np.uint64)
    scratch = np.empty((2, _KEYS_AT_ONCE), np.int64)
    return np.zeros(widest, np.uint32), hits, scratch, np.empty((1, num_hashes), np.uint8)


def _search(
    table: I64, pending: Pending, lookup: Lookup, bounds: I64, workspace: _Workspace
) -> tuple[U64, int]:
    (older, newest), (weights, hits, scratch, shortened) = pending, workspace
    count, done = _probe(
        table, older, newest, lookup.keys, bounds, lookup.masks, lookup.needed, lookup.signatures,
        lookup.run_weight, lookup.quotas, lookup.crowded, lookup.crowd, lookup.oldest_first,
        min(lookup.max_hits, MAX_HITS), weights, hits, scratch, shortened,
    )  # fmt: skip
    if done < len(bounds) - 1:  # The first runs may have been searched for later queries too.
        return hits[:count][hits[:count] & OFFSET_MASK < done], done
    return hits[:count].copy() if count else postings.NONE, done


def _load_screens(transaction: Transaction, runs: _Runs, kind: PostingKind, hits: U64) -> bool:
    """Count the hits that no screen has checked. Return True if that has loaded any screen."""
    run_of_hit = runs.table[:, _FIRST].searchsorted((hits >> OFFSET_BITS).view(np.int64), "right")
    *counts, pending_hits = np.bincount(run_of_hit, None, len(runs.table) + 1)[1:].tolist()
    loaded = [
        load_screen_if_due(transaction, segment, count)
        for segment, screen, count in zip(runs.segments, runs.screens, counts, strict=True)
        if count and screen is None and segment.high - segment.low == KEY_COUNT
    ]
    if pending_hits > _MANY_PENDING_HITS and ("screen", kind) not in transaction.snapshot.pending:
        loaded.append(pending_screen(transaction, kind) is not None)
    return any(loaded)


def _read_blocks(
    transaction: Transaction, runs: _Runs, lookup: Lookup, table: I64
) -> tuple[U64, int]:
    """Read the blocks that the first queries need, in one statement, and put them in `table`.

    Returns the postings, which the caller must keep alive, and the number of those queries.
    """
    most = int(lookup.bounds[1] - lookup.bounds[0]) * len(lookup.masks) * len(runs.on_disk)
    wanted = np.empty(segments.BLOCKS_PER_READ + most, np.uint64)
    count, done = _find_blocks(table, lookup.keys, lookup.bounds, lookup.masks, wanted)
    numbers = sorted(set(wanted[:count].tolist()))
    data = transaction.read_blobs("blocks", numbers)
    joined, edges = np.frombuffer(b"".join(data), np.uint64), [0, *accumulate(map(len, data))]
    address = joined.ctypes.data
    for row, rows in runs.on_disk.items():
        start = edges[bisect_left(numbers, rows.start)]
        if size := (edges[bisect_left(numbers, rows.stop)] - start) // 8:
            table[row, _POSTINGS], table[row, _SIZE] = address + start, size
            segment = runs.segments[row]
            if transaction.cache.is_due(Item.POSTINGS, segment, size, segment.postings / 3):
                load(transaction, segment)
    return joined, done


def load(transaction: Transaction, segment: Segment, at_hand: U64 | None = None) -> None:
    """Put a segment's postings and its key filter into the cache, as far as they fit."""
    cache = transaction.cache
    whole = cache.load_postings(transaction, segment, at_hand)
    others = (each for each in transaction.snapshot.segments if each.token != segment.token)
    total = sum(each.postings for each in others if each.kind != PostingKind.IDS) + segment.postings
    share = _FILTER_SHARE * 8 * cache.budget_bytes / total
    words = int(min(share, _FILTER_BITS) * segment.postings / 64) + 1
    has_room = share >= _MIN_FILTER_BITS and cache.room_for(Item.KEY_FILTER, 8 * words) >= 8 * words
    if has_room and segment.kind != PostingKind.IDS and cache.get(Item.KEY_FILTER, segment) is None:
        key_filter = np.zeros(words, np.uint64)
        for part in segments.read(transaction, segment) if whole is None else [whole]:
            _add_keys(part, key_filter)
        cache.put(Item.KEY_FILTER, segment, key_filter, key_filter.nbytes)


# Screens


class ShortSignatures:
    """The short signatures of a range of documents. The first may be copied from `known` ones."""

    def __init__(self, transaction: Transaction, numbers: range, known: Any = None) -> None:
        count, width = len(numbers), transaction.settings.num_hashes
        self.first, self.rows = numbers.start, np.zeros((count, width), np.uint8)
        self.extra = np.zeros((count, short.extra_width(width)), np.uint8)
        self.status = np.zeros(count, np.uint8)
        """For each row, whether its document is missing, is blank or can match."""
        self._checked_at = transaction.state.token
        """The token of a state that had none of the missing documents."""
        if old := len(known.rows) if known else 0:
            self.rows[:old], self.extra[:old] = known.rows, known.extra
            self.status[:old] = known.status
        self._fill(transaction, numbers[old:])

    def _fill(self, transaction: Transaction, numbers: documents.Numbers) -> None:
        for found, page in documents.signatures(transaction, self.rows.shape[1], numbers):
            rows = found - self.first
            self.rows[rows], self.extra[rows] = short.shorten(page), short.extra_bits(page)
            self.status[rows] = np.where(transaction.sketcher.is_blank(page), _BLANK, CAN_MATCH)

    def bring_up_to_date(self, transaction: Transaction) -> None:
        """Add the documents that were missing when it was loaded, if this snapshot may have them.

        That happens in an older snapshot, and after a removal has been rolled back.
        """
        if not transaction.state.follows(self._checked_at):
            self._fill(transaction, np.flatnonzero(self.status == _MISSING) + self.first)
        self._checked_at = transaction.state.token


def count_postings(parts: Any, documents: int) -> U32:
    counts = np.zeros(documents, np.int64)
    for part in parts:
        counts += np.bincount((part & OFFSET_MASK).view(np.int64), minlength=documents)
    return counts.astype(np.uint32)


def load_screen_if_due(transaction: Transaction, segment: Segment, documents_read: float) -> bool:
    """Count reads that a segment's screen might have saved. If it is loaded now, return True."""
    cache, numbers = transaction.cache, segment.numbers
    if not cache.is_due(Item.SCREEN, segment, documents_read, segment.documents / _LOADS_PER_READ):
        return False
    is_short, width = segment.kind == PostingKind.BANDS, transaction.settings.num_hashes
    row_bytes = width + short.extra_width(width) + 1 if is_short else 4
    count = min(len(numbers), cache.room_for(Item.SCREEN, len(numbers) * row_bytes) // row_bytes)
    if 2 * count < len(numbers):  # The memory then does more good holding postings.
        return False
    screen: object
    if is_short:
        screen = ShortSignatures(transaction, numbers[:count])
    else:
        screen = count_postings(segments.read(transaction, segment), len(numbers))[:count].copy()
    cache.put(Item.SCREEN, segment, screen, count * row_bytes)
    return True


def pending_screen(transaction: Transaction, kind: PostingKind) -> Any:
    """Return the screen of the pending documents."""
    return transaction.pending(("screen", kind), _extend_screen)


def _extend_screen(transaction: Transaction, name: Any, known: Any, numbers: range) -> Any:
    pending = range(transaction.state.first_pending, numbers.stop)
    if name[1] == PostingKind.PASSAGES:
        return count_postings([postings.pending(transaction, name[1])], len(pending))
    return ShortSignatures(transaction, pending, known)


# Kernels


@helper
def _filter_bits(posting: Any) -> Any:
    """Return the four bits that stand for a key in its word of a filter."""
    mixed, bits = (posting >> OFFSET_BITS) * u64(0x9E3779B97F4A7C15), u64(0)
    for i in range(4):
        bits |= u64(1) << ((mixed >> u64(40 + 6 * i)) & u64(63))
    return bits


@helper
def _filter_word(posting: Any, key_filter: U64) -> Any:
    """Sorted keys visit the words of a filter in order."""
    return (posting >> u64(32)) * u64(len(key_filter)) >> u64(32)


@kernel("uint64[]", "uint64[]!", allocates=False)
def _add_keys(run: U64, key_filter: U64) -> None:
    for i in range(len(run)):
        key_filter[_filter_word(run[i], key_filter)] |= _filter_bits(run[i])


@helper
def _may_hold(key_filter: U64, key: Any) -> Any:
    return not len(key_filter) or not _filter_bits(key) & ~key_filter[_filter_word(key, key_filter)]


@kernel("int64[][]", "uint64[]", "int64[]", "uint64[]", "uint64[]!", allocates=False)
def _find_blocks(table: I64, keys: U64, bounds: I64, masks: U64, blocks: U64) -> tuple[int, int]:
    """List the blocks that queries need until `blocks` is full. Returns both of those counts."""
    count = 0
    for query in range(len(bounds) - 1):
        before = count
        for run in range(len(table)):
            is_on_disk = table[run, _BLOCKS] and not table[run, _POSTINGS]
            key_filter = array_at(table[run, _FILTER], table[run, _WORDS], np.uint64)
            for mask in masks[: len(masks) if is_on_disk else 0]:
                for i in range(bounds[query], bounds[query + 1]):
                    key, bare = keys[i] ^ mask, (keys[i] ^ mask) >> OFFSET_BITS
                    in_range = table[run, _LOW] <= np.int64(bare) < table[run, _HIGH]
                    if in_range and _may_hold(key_filter, key):
                        if count == len(blocks):
                            return before, query
                        block = bare * u64(table[run, _BLOCKS]) >> u64(40)
                        blocks[count], count = block + u64(table[run, _ROW]), count + 1
    return count, len(bounds) - 1


@helper
def _first_at_least(run: U64, key: Any, guess: int) -> int:
    """Search outwards from a guess and then by halves, which is right however keys are spread."""
    if _NEARBY <= guess < len(run) - _NEARBY:  # This settles most keys without a branch.
        guess = start = guess - _NEARBY
        for i in range(u64(2 * _NEARBY)):
            guess += run[u64(start) + i] < key
    low, high, stride = guess, guess, 1
    while low > 0 and run[low - 1] >= key:
        low, high, stride = max(low - stride, 0), low - 1, stride * 2
    while high < len(run) and run[high] < key:
        low, high, stride = high + 1, min(high + stride, len(run)), stride * 2
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if run[middle] < key else (low, middle)
    return low


@helper
def _find_keys(run: U64, key_filter: U64, keys: U64, mask: Any, found: I64, starts: I64) -> int:
    """List the indexes of the keys that a run has, and where each starts. Returns their number.

    Each step is taken for all the keys before the next, so that their cache misses overlap.
    """
    passed = count = 0
    for i in range(u64(len(keys))):  # To avoid a branch, all are written, and most overwritten.
        found[u64(passed)], starts[u64(passed)] = i, 0
        passed += _may_hold(key_filter, keys[i] ^ mask)
    for _ in range(4):  # Keys are spread evenly, so four guesses land within a few positions.
        for j in range(u64(passed)):
            key, at = keys[u64(found[j])] ^ mask, starts[j]
            jump = (np.float64(key) - np.float64(run[u64(at)])) * (len(run) / 2.0**64)
            starts[j] = min(max(at + np.int64(jump), 0), len(run) - 1)
    for j in range(u64(passed)):
        key = (keys[u64(found[j])] ^ mask) & ~OFFSET_MASK
        start = _first_at_least(run, key, starts[j])
        found[count], starts[count] = found[j], start
        count += start < len(run) and run[start] & ~OFFSET_MASK == key
    return count


@kernel(
    "int64[][]", "uint64[]", "uint64[]", "uint64[]", "int64[]", "uint64[]",
    "float64", "uint32[][]", "int64", "int64[]!", "uint8[]!", "int64", "int64", "int64",
    "uint32[]!", "uint64[]!", "int64[][]!", "uint8[][]!", allocates=False,
)  # fmt: skip
def _probe(
    table: I64, older: U64, newest: U64, keys: U64, bounds: I64, masks: U64,
    needed: float, signatures: U32, run_weight: int, quotas: I64, crowded: U8, crowd: int,
    oldest_first: int, max_hits: int, weights: U32, hits: U64, scratch: I64, shortened: U8,
) -> tuple[int, int]:  # fmt: skip
    """Write the hits of a `Lookup`, and return their number and that of the queries it has done.

    `weights` has a zero for each offset, before and afterwards. `shortened` is room for the short
    signature of one query.
    """
    count, done, found, starts = 0, len(bounds) - 1, scratch[0], scratch[1]
    turns = (len(table) + 1) * len(masks)  # The last row serves both runs of pending postings.
    for turn in range(turns):
        r, mask = turn // len(masks), masks[turn % len(masks)]
        r, pending = min(r, len(table) - 1), newest if r == len(table) else older
        size = len(pending) if r == len(table) - 1 else table[r, _SIZE]
        address = np.int64(pending.ctypes.data) if r == len(table) - 1 else table[r, _POSTINGS]
        run, rows = array_at(address, size, np.uint64), table[r, _ROWS] if needed else 0
        key_filter = array_at(table[r, _FILTER], table[r, _WORDS], np.uint64)
        stored = array_at(table[r, _SCREEN], (rows, signatures.shape[1]), np.uint8)
        sizes = array_at(table[r, _SCREEN], rows, np.uint32)
        limit = count + (max_hits - count) // (turns - turn)  # This is a fair share of the rest.
        base = ahead = bounds[0]
        j = listed = 0
        for query in range(done if size else 0):
            first_hit, is_dense = count, False
            span = last_key = last_start = last_stop = 0
            while True:
                # 1. Take the query's next key that the run has. Many queries are searched at once.
                while j == listed and ahead < bounds[query + 1]:
                    base, ahead = ahead, min(ahead + _KEYS_AT_ONCE, bounds[done])
                    j, listed = (
                        0,
                        _find_keys(run, key_filter, keys[base:ahead], mask, found, starts),
                    )
                if j == listed or base + found[j] >= bounds[query + 1]:
                    break
                i, start, j = base + found[j], starts[j], j + 1

                # 2. Choose which of the key's postings count.
                highest, stop = run[start] | OFFSET_MASK, start + 1
                if stop < size and run[stop] <= highest:
                    stop = _first_at_least(run, highest, stop)
                    stop += stop < size and run[stop] == highest
                if len(crowded):
                    crowded[query] |= stop - start > crowd
                    if crowded[query] and oldest_first:
                        stop = min(stop, start + SAMPLE)
                    elif crowded[query]:
                        start = max(start, stop - SAMPLE)
                if len(quotas):
                    allowed, quotas[i] = max(quotas[i], 0), quotas[i] - (stop - start)
                    stop = min(stop, start + allowed)
                span = max(span, int(np.int64(run[stop - 1] & OFFSET_MASK)) + 1)
                if stop == start or span > len(weights) or count + span >= len(hits):
                    continue  # The arrays can be too small only for a damaged index.

                # 3. Add to the weight of each of their documents.
                is_dense |= 0 < table[r, _ROWS] < 64 * (stop - start)
                for at in range(u64(start), u64(stop)):
                    offset = run[at] & OFFSET_MASK
                    if not is_dense:
                        hits[u64(count)] = offset
                        count += weights[offset] == 0
                    weights[offset] += 1 + run_weight
                # A document that also had the key before this one begins no new run.
                follows, other = run_weight and last_key == i - 1, start
                for at in range(last_start, last_stop if follows else 0):
                    offset = run[at] & OFFSET_MASK
                    while other < stop - 1 and run[other] & OFFSET_MASK < offset:
                        other += 1
                    weights[offset] -= run_weight * (run[other] & OFFSET_MASK == offset)
                last_key, last_start, last_stop = i, start, stop

            # 4. Keep the documents that pass the screen. Those that it does not cover all pass.
            if is_dense:  # So many are found and screened faster by going through all in order.
                count = first_hit
                for offset in range(u64(min(span, len(weights)))):
                    hits[u64(count)] = offset
                    count += weights[offset] != 0
            for at in range(u64(signatures.shape[1] if rows and count > first_hit else 0)):
                shortened[0, at] = shorten_value(signatures[query, at])
            gathered, count = count, first_hit
            for at in range(u64(first_hit), u64(gathered)):
                offset, passes = hits[at], True
                if offset < u64(rows) and len(signatures):
                    passes = count_short_agreements(stored, offset, shortened, 0) >= needed
                elif offset < u64(rows):
                    shorter = min(np.int64(sizes[offset]), bounds[query + 1] - bounds[query])
                    passes = weights[offset] >= needed * shorter
                weights[offset] = 0
                if passes:
                    hits[u64(count)] = (offset + u64(table[r, _FIRST])) << OFFSET_BITS | u64(query)
                    count += 1
            if count > max(limit, first_hit):
                done = query + 1
                break
    return count, done
