"""`Batch`: the form in which documents travel from a reader, through signing, to storage."""

from collections.abc import Callable, Sequence, Set
from typing import Any

import msgspec
import numpy as np

from neardex import metadata as metadata_json
from neardex import validation
from neardex.errors import NeardexError, SettingsError
from neardex.ids import STR, Id
from neardex.jit import U32, U64
from neardex.results import Match
from neardex.settings import SIGNATURE_SETTINGS, SKETCH_SETTINGS, Settings, settings_differ
from neardex.sketch.sketcher import Sketcher
from neardex.text import encoding

Row = tuple[int, Id, bytes, str]
"""A document's position, id, encoded text and metadata."""
_NO_SIGNATURES = np.empty((0, 0), np.uint32)


class Batch(msgspec.Struct, kw_only=True):
    """Documents that have been checked and encoded, held column by column.

    The index of a document within these columns is called its *row*. A column that does not apply
    is empty: an unsigned batch, for example, has no digests.
    """

    ids: Sequence[Id] = ()
    texts: Sequence[bytes] = ()
    """A list of encoded texts, or `PackedTexts`. A signed batch may leave them out."""
    metadata: Sequence[str] = ()
    """Each document's metadata, as JSON."""
    positions: Sequence[int] = ()
    """Where each document stands in the caller's stream, counting from 0."""
    added_at: Sequence[int] = ()
    """The original times of documents that are being copied from another index."""
    reference_matches: Sequence[Match[Id] | None] = ()
    """Each document's best match among those that `dedup` was given as `against`."""

    partitions: Sequence[metadata_json.Partition] = ()
    """For queries, the partition of each. Without these, the filter names the partitions."""
    prepared: dict[int, Any] = {}
    """What scoring has worked out about a query, so that each text is tokenized only once."""

    # `sign` fills in these four, but leaves any digests that are there already.
    digests: Sequence[int] = ()
    signatures: U32 = _NO_SIGNATURES
    fingerprints: Sequence[bytes] = ()
    signed_with: Settings | None = None
    postings: Callable[[], dict[Any, U64]] | None = None
    """Returns the sorted postings of each kind, if there is a quicker way than making them."""

    partly_read: frozenset[int] = frozenset()
    """The positions of the documents of which a file reader could read only a part."""
    flush: bool = False
    """The source has paused, so this batch must be dealt with before the next one is awaited."""

    @classmethod
    def from_columns(
        cls, ids: Sequence[Any], texts: Sequence[Any], metadata: Sequence[Any], positions: range
    ) -> "Batch":
        """Check and encode a file's records, or raise if any is bad, without saying which."""
        ids = ids if validation.are_plain_ids(ids) else list(map(STR.check, ids))
        fields = [metadata_json.encode(each) if each else metadata_json.EMPTY for each in metadata]
        return cls(ids=ids, texts=encoding.encode_all(texts), metadata=fields, positions=positions)

    @classmethod
    def from_rows(cls, values: list[Any], partly_read: Set[int], flush: bool = False) -> "Batch":
        """Make a batch from the values of one `Row` after another.

        A list of tuples would keep the garbage collector busy. `partly_read` may hold the positions
        of other batches too.
        """
        positions, ids, texts, fields = (values[column::4] for column in range(4))
        batch = cls(ids=ids, texts=texts, metadata=fields, positions=positions, flush=flush)
        return batch.replace(partly_read=frozenset(partly_read and partly_read & set(positions)))

    def replace(self, **columns: Any) -> "Batch":
        return msgspec.structs.replace(self, **columns)

    def __len__(self) -> int:
        return len(self.ids or self.texts or self.signatures)

    def sign(self, sketcher: Sketcher, with_fingerprints: bool = True) -> "Batch":
        """Return this batch with its signatures, fingerprints and digests.

        A batch that is already signed is not signed again, unless the index has been rebuilt with
        other settings since. Fingerprints are made only if the index keeps them.
        """
        settings = sketcher.settings
        with_fingerprints = with_fingerprints and settings.passages
        if self.signed_with and with_fingerprints == bool(self.fingerprints):
            names = SKETCH_SETTINGS if with_fingerprints else SIGNATURE_SETTINGS
            if not settings_differ(self.signed_with, settings, names):
                postings = self.postings if self.signed_with == settings else None
                return self.replace(signed_with=settings, postings=postings)
        if self.signed_with and encoding.given_signatures(self.texts):
            raise SettingsError("The index was rebuilt, and these signatures no longer suit it.")
        signed = self.replace(signed_with=settings, postings=None)
        signed.signatures = sketcher.signatures(self.require_texts())
        signed.fingerprints = sketcher.fingerprints(self.texts) if with_fingerprints else ()
        signed.digests = self.digests or encoding.digests(self.texts)
        return signed

    def is_partly_read(self, row: int) -> bool:
        return bool(self.partly_read) and self.positions[row] in self.partly_read

    def require_texts(self) -> Sequence[bytes]:
        if len(self.texts) < len(self.ids):
            raise SettingsError(
                "These documents were signed elsewhere and came without their texts, but the index"
                " needs them. If it was rebuilt with other settings meanwhile, run this again."
            )
        return self.texts

    def take(self, rows: Sequence[int]) -> "Batch":
        """Return a batch of the documents in these rows, which are in ascending order."""
        if len(rows) == len(self):
            return self
        columns = {name: _take(getattr(self, name), rows) for name in _COLUMNS}
        if len(self.signatures):
            columns["signatures"] = self.signatures[np.array(rows, np.intp)]
        return self.replace(**columns, prepared={}, postings=None, flush=False)

    @classmethod
    def concatenate(cls, batches: Sequence["Batch"]) -> "Batch":
        """Join batches that have the same columns, and are all signed alike or all unsigned."""
        if len(batches) == 1:
            return batches[0]
        columns: dict[str, Any] = {name: [] for name in _COLUMNS}
        for batch in batches:
            for name, column in columns.items():
                column += getattr(batch, name)
        joined = cls(**columns, signed_with=batches[0].signed_with, flush=batches[-1].flush)
        joined.partly_read = frozenset().union(*(batch.partly_read for batch in batches))
        joined.signatures = np.concatenate([batch.signatures for batch in batches])
        return joined


_COLUMNS = (
    "ids", "texts", "metadata", "positions", "added_at", "reference_matches",
    "partitions", "digests", "fingerprints",
)  # fmt: skip


def _take(column: Sequence[Any], rows: Sequence[int]) -> Any:
    if isinstance(rows, range):
        return column[rows.start : rows.stop]
    return [column[row] for row in rows] if column else ()


def naming_document(error: NeardexError, id: Id, position: int | None = None) -> NeardexError:
    """Return the same kind of error, saying which document it is about, if its id is known."""
    named = error if id is None else type(error)(f"Document {validation.short_repr(id)}: {error}")
    named.position = position
    return named
