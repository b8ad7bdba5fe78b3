"""Bulk work on a `dask.distributed` cluster, with the same results as in one process.

`add` and `query` have the workers sign the documents, and hand the signed batches to an `Index` on
the client. To follow them, read `index_calls.py` and then `sign.py`.

`pairs` and `dedup` need no index, because the workers also do the comparing. To follow them, read
`shuffle.py`, and then `similar_pairs.py` or `keep_first.py`.
"""

from neardex.dask.cluster import ClusterError, connect
from neardex.dask.deduplicate import Deduplicated, dedup, dedup_stream
from neardex.dask.index_calls import add, query
from neardex.dask.similar_pairs import pairs

__all__ = [
    "ClusterError",
    "Deduplicated",
    "add",
    "connect",
    "dedup",
    "dedup_stream",
    "pairs",
    "query",
]
