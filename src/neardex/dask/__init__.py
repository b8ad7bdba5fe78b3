"""Bulk work on a `dask.distributed` cluster, with the same results as in one process.

`cluster.py` reaches the cluster, and `corpus.py` reads bags and dataframes on its workers.

`add` and `query` have the workers sign the documents, and hand the signed batches to an `Index` on
the client (`index_calls.py`). `pairs` and `dedup` need no index, because the workers also do the
comparing (`compare.py`), and confirm each drop (`deduplicate.py`).
"""

from neardex.errors import MissingExtraError

try:
    from neardex.dask.cluster import ClusterError, connect
    from neardex.dask.compare import pairs
    from neardex.dask.deduplicate import Deduplicated, dedup, dedup_stream
    from neardex.dask.index_calls import add, query
except ImportError as error:
    raise MissingExtraError.naming("Work on a Dask cluster", "dask") from error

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
