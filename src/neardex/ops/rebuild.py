"""Making an index's derived data again, under the same settings or new ones."""

from collections.abc import Iterator, Mapping
from typing import Any

from neardex.errors import SettingsError
from neardex.settings import FINGERPRINTING, SIGNING, Settings
from neardex.sketch.lsh import OFFSET_BITS
from neardex.sketch.sketcher import Sketcher, Sketches
from neardex.store import documents, schema, segments, state, writer
from neardex.store.documents import Rows
from neardex.store.snapshot import Snapshot
from neardex.store.store import Store

_POSTINGS_AT_ONCE = 2**21


def rebuild(store: Store, options: Mapping[str, Any]) -> None:
    with store.writing() as snapshot:
        old = snapshot.sketcher.settings
        new = old.changed(options)
        fresh_passages = new.passages and (not old.passages or old.differ(new, FINGERPRINTING))
        needs_texts = old.differ(new, SIGNING) or fresh_passages
        if (needs_texts or new.store_text) and not old.store_text:
            changed = [name for name in options if old.differ(new, [name])]
            raise SettingsError(
                f"Changing {', '.join(changed)} needs the texts, and {snapshot.database.name}"
                " stores none. Only threshold, bands and rows can change here: for the rest, add"
                " the documents to a new index."
            )
        if needs_texts or not new.passages:
            snapshot.run(schema.delete_all("fingerprints"))
        if needs_texts:
            _sign_again(snapshot, Sketcher(new))
        if not new.store_text:
            snapshot.run(schema.delete_all("texts"))
        reindex(snapshot, new, snapshot.state.next_number)


def _sign_again(snapshot: Snapshot, sketcher: Sketcher) -> None:
    for page in snapshot.scan():
        for part, texts in snapshot.text_pages(documents.verified(snapshot, page).numbers):
            rows, sketches = page.part(part), sketcher.sketch(texts)
            snapshot.delete("documents", rows.numbers)
            writer.insert(snapshot, rows, sketches)


def reindex(
    snapshot: Snapshot, settings: Settings, next_number: int, lenient: bool = False
) -> None:
    """Replace the settings, the counters and every segment, going by the documents alone.

    If `lenient`, damaged documents are counted but get no postings.
    """
    segments.drop_all(snapshot)
    snapshot.adopt(state.reset(snapshot, settings))
    numbers: list[int] = []
    parts: list[Sketches] = []
    count = weight = 0

    def write() -> None:
        if numbers:
            writer.write_segments(snapshot, numbers, Sketches.joined(parts))
            writer.merge(snapshot, weight)
        numbers.clear()
        parts.clear()

    for page in documents.scan(snapshot, settings.num_hashes, lenient=lenient):
        count, next_number = count + len(page.numbers), max(next_number, page.numbers[-1] + 1)
        sound = (
            page.without(documents.unsound(page)) if lenient else documents.verified(snapshot, page)
        )
        for rows in within_spans(sound):
            if weight > _POSTINGS_AT_ONCE or (
                numbers and _span(numbers[0]) != _span(rows.numbers[0])
            ):
                write()
                weight = 0
            numbers += rows.numbers
            parts.append(snapshot.sketches(rows))
            weight += writer.weight(snapshot, parts[-1])
    write()
    snapshot.state = snapshot.state._replace(
        next_number=next_number, flushed=next_number, documents=count, layout=state.new_token()
    )
    state.save(snapshot, snapshot.state)


def _span(number: int) -> int:
    return number >> OFFSET_BITS


def within_spans(rows: Rows) -> Iterator[Rows]:
    """`rows` in parts whose numbers are close enough together for a posting's offset."""
    start = 0
    if rows.numbers and _span(rows.numbers[0]) != _span(rows.numbers[-1]):
        for i, number in enumerate(rows.numbers):
            if _span(number) != _span(rows.numbers[start]):
                yield rows.part(slice(start, i))
                start = i
    if rows.numbers:
        yield rows.part(slice(start, None))
