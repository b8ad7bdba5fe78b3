"""Checking and signing one partition of the input, on a worker."""

import array
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from neardex import __version__
from neardex.dask import cluster
from neardex.errors import NeardexError
from neardex.ingest.batch import Batch
from neardex.ingest.pipeline import collect_documents
from neardex.ingest.stream import Documents, InputHistory, OnError, report_error
from neardex.jit import U32
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher
from neardex.text.encoding import Ragged

_cached_sketcher = functools.lru_cache(maxsize=8)(Sketcher)


@dataclasses.dataclass(frozen=True)
class SignConfig:
    """Tells a worker how to sign documents, and what to keep besides their signatures."""

    settings: Settings
    for_storage: bool = False
    """The documents will be stored, so they need any fingerprints that the index keeps."""
    keep_texts: bool = False
    keep_shingles: bool = False
    ids_are_labels: bool = False
    """The documents are queries, whose ids are strings whatever the index's `id_type` is."""
    client_version: str = __version__

    @property
    def sketcher(self) -> Sketcher:
        """The sketcher for these settings. A worker with another version of neardex gets none."""
        if self.client_version != __version__:
            raise cluster.ClusterError(
                f"A worker has neardex {__version__}, but the client has {self.client_version}."
                " Install the same version on all of them."
            )
        return _cached_sketcher(self.settings)

    def collect(
        self, documents: Documents, on_error: OnError | None, history: InputHistory | None = None
    ) -> Iterator[Batch]:
        """Check documents and the type of their ids. An index checks their partitions itself."""
        settings = dataclasses.replace(self.settings, partition_by=None)
        return collect_documents(
            documents, on_error, history, None if self.ids_are_labels else settings
        )

    def sign(self, batch: Batch) -> Batch:
        """Sign a batch, and leave out its texts unless they are to be kept."""
        signed = batch.sign(self.sketcher, with_fingerprints=self.for_storage)
        return signed if self.keep_texts else signed.replace(texts=())


class PartitionSummary(NamedTuple):
    """How many of a partition's records were valid documents, and the errors of the others."""

    document_count: int
    errors: list[NeardexError]

    @property
    def record_count(self) -> int:
        return self.document_count + len(self.errors)

    def report_errors(self, offset: int, on_error: OnError | None) -> None:
        """Pass each error to `on_error`, or raise the first if there is no such function.

        `offset` is the number of records in earlier partitions. Adding it gives each error its
        position in the whole input.
        """
        for error in self.errors:
            error.position = offset + (error.position or 0)
            report_error(error, on_error)


@dataclasses.dataclass(frozen=True)
class SignedPartition:
    """The valid documents of one partition as a signed batch, and the errors of the others."""

    batch: Batch
    shingles: Ragged | None
    """The shingles of each document, if exact scores are wanted."""
    errors: list[NeardexError] = dataclasses.field(default_factory=list)

    @property
    def signatures(self) -> U32:
        return self.batch.signatures

    def summary(self) -> PartitionSummary:
        return PartitionSummary(len(self.batch), self.errors)

    def __sizeof__(self) -> int:
        # Dask goes by this size when it decides what to move to disk. It can measure lists and
        # arrays, but it does not look inside a dataclass.
        sizeof = cluster.import_extra("dask.sizeof").sizeof
        columns = [getattr(self.batch, name) for name in Batch.__struct_fields__]
        return sum(map(sizeof, [*columns, self.shingles, self.errors]))


def sign_partition(batches: Iterable[Batch], config: SignConfig) -> SignedPartition:
    """Sign batches that have already been checked, and join them into one."""
    signed = [config.sign(Batch())]  # With this, even an empty partition has a signed batch.
    shingles = []
    for batch in batches:
        signed.append(config.sign(batch))
        if config.keep_shingles:
            shingles.append(config.sketcher.shingle_sets(batch.texts))
    joined = Batch.concatenate(signed)
    # An array takes 8 bytes for each number, where a list of ints takes about 40.
    joined.positions = array.array("q", joined.positions)
    joined.digests = array.array("q", joined.digests)
    return SignedPartition(joined, Ragged.concatenate(shingles) if config.keep_shingles else None)


def check_and_sign(
    records: Iterable[Any], config: SignConfig, stop_at_error: bool
) -> SignedPartition:
    """Check the records of a partition, and sign those that are valid documents.

    Errors are returned instead of raised, because only the client knows how many records come
    before this partition, and so where they stand in the whole input.
    """
    errors: list[NeardexError] = []

    def records_to_check() -> Iterator[Any]:
        for record in records:
            yield record
            if errors and stop_at_error:
                return

    signed = sign_partition(config.collect(records_to_check(), errors.append), config)
    return dataclasses.replace(signed, errors=errors)
