"""Bulk work on a `dask.distributed` cluster, with the same results as in one process."""

from neardex.dask.cluster import ClusterError, connect
from neardex.dask.deduplication import Deduplicated, dedup, dedup_stream
from neardex.dask.indexing import add, query
from neardex.dask.pairing import pairs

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
