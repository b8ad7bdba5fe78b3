"""What a worker makes of a partition: a *sheet* of checked and signed documents."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from neardex import __version__
from neardex.dask.cluster import ClusterError
from neardex.errors import NeardexError
from neardex.ingest import collect as intake
from neardex.ingest.collect import Batch, OnError
from neardex.jit import I64
from neardex.settings import Settings
from neardex.sketch.sketcher import Sketcher, Sketches
from neardex.text.ragged import Ragged

_sketcher = functools.lru_cache(maxsize=8)(Sketcher)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to sign, and what to keep besides the signatures."""

    settings: Settings
    fingerprints: bool = False
    texts: bool = False
    shingles: bool = False
    version: str = __version__

    @property
    def sketcher(self) -> Sketcher:
        if self.version != __version__:
            raise ClusterError(
                f"A worker has neardex {__version__}, but the client has {self.version}."
                " Install the same version on all of them."
            )
        return _sketcher(self.settings)

    def sketch(self, texts: Sequence[bytes]) -> Sketches:
        return self.sketcher.sketch(texts) if self.fingerprints else self.sketcher.sign(texts)


class Intake(NamedTuple):
    """How a partition's records fared."""

    records: int
    documents: int
    errors: list[NeardexError]

    def report(self, offset: int, on_error: OnError | None) -> None:
        """Hand on, or raise, the errors of a partition that has `offset` records before it."""
        for error in self.errors:
            intake.refuse(error, offset + (error.position or 0), on_error)


class Sheet(NamedTuple):
    """A tuple, since Dask can measure one, and so knows when to move it to disk."""

    intake: Intake
    positions: I64
    ids: list[str]
    metadata: list[str]
    digests: I64
    sketches: Sketches
    texts: list[bytes] | None
    shingles: Ragged | None


def sign_batches(batches: Iterable[Batch], recipe: Recipe) -> Sheet:
    whole = Batch()
    digests: list[int] = []
    sketches, shingles = [recipe.sketch([])], []
    for batch in batches:
        whole.positions += batch.positions
        whole.ids += batch.ids
        whole.metadata += batch.metadata
        digests += intake.digests(batch.texts)
        sketches.append(recipe.sketch(batch.texts))
        if recipe.texts:
            whole.texts += batch.texts
        if recipe.shingles:
            shingles.append(recipe.sketcher.shingle_sets(batch.texts))
    return Sheet(
        Intake(len(digests), len(digests), []),
        np.array(whole.positions, np.int64),
        whole.ids,
        whole.metadata,
        np.array(digests, np.int64),
        Sketches.concatenate(sketches),
        whole.texts if recipe.texts else None,
        Ragged.concatenate(shingles) if recipe.shingles else None,
    )


def sign_records(records: Iterable[Any], recipe: Recipe, past_errors: bool) -> Sheet:
    """Errors go in the sheet: only the client knows their positions in the whole corpus."""
    errors: list[NeardexError] = []

    def wanted() -> Iterator[Any]:
        for record in records:
            yield record
            if errors and not past_errors:
                return

    sheet = sign_batches(intake.batches(wanted(), errors.append, queries=False), recipe)
    return sheet._replace(intake=Intake(len(sheet.ids) + len(errors), len(sheet.ids), errors))
