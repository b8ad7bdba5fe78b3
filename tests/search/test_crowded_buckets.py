"""Documents on one template crowd their buckets, which makes the comparison in memory scan them."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from neardex import Index, Signature

COUNT = 600


def on_one_template(num_hashes):
    """Signatures that keep most of a template's values, so that many pairs lie near a threshold."""
    rng = np.random.default_rng(num_hashes)
    own = rng.integers(2**32, size=(COUNT, num_hashes))
    is_kept = rng.random(own.shape) < rng.uniform(0.6, 0.85, (COUNT, 1))
    signatures = np.where(is_kept, rng.integers(2**32, size=num_hashes), own)
    signatures[-5:] = signatures[300]
    return signatures


def true_similarities(signatures, settings):
    """Compare every pair. One that shares no band, or falls short of the threshold, gets a zero."""
    equal = signatures[:, None] == signatures
    bands, rows = settings.banding.bands, settings.banding.rows
    share_a_band = equal[..., : bands * rows].reshape(COUNT, COUNT, bands, rows).all(3).any(2)
    similarities = equal.mean(2)
    return np.where(share_a_band & (similarities >= settings.threshold), similarities, 0)


@pytest.fixture(params=[40, 128, 200])
def case(request):
    signatures = on_one_template(request.param)
    with Index(":memory:", num_hashes=request.param, id_type="int") as index:
        documents = [(row, Signature(values.tolist())) for row, values in enumerate(signatures)]
        yield index, documents, true_similarities(signatures, index.settings)


def test_pairs_and_clusters(case):
    index, documents, similarities = case
    index.add_many(documents)
    pairs = list(zip(*np.triu(similarities, 1).nonzero(), strict=True))
    assert list(index.pairs()) == [(a, b, similarities[a, b]) for a, b in pairs]
    count, labels = connected_components(similarities)
    components = sorted(np.flatnonzero(labels == label).tolist() for label in range(count))
    assert list(index.clusters()) == [rows for rows in components if len(rows) > 1]


def test_dedup(case):
    index, documents, similarities = case
    kept = []
    for row in range(COUNT):
        if not similarities[row, kept].any():
            kept.append(row)
    assert [verdict.id for verdict in index.dedup(documents) if not verdict.match] == kept


def test_assign_finds_the_best_match_that_the_filter_accepts(case):
    index, documents, similarities = case
    # The ids fall, so that the last of the equally similar matches wins.
    documents = [(-row, signature, {"counts": row % 5 > 0}) for row, signature in documents]
    similarities[:, ::5] = 0
    for row, assignment in enumerate(index.assign_many(documents, where={"counts": True})):
        best = max(zip(similarities[row, :row], range(row), strict=True), default=(0, 0))
        match = assignment.match
        assert (match and (match.similarity, -match.id)) == (best if best[0] else None)
