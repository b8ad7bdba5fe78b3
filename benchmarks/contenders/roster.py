"""Who takes part in a run, and the servers that they need."""

import contextlib
import functools
import importlib.util
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import redis_server
from benchmarks.contenders import with_neardex
from benchmarks.contenders.base import Contender
from tools.postgres_server import PostgresServer

PEERS = ("gaoya", "rensa", "datasketch", "redis", "lance")
NEARDEX, POSTGRES = "neardex", "neardex on PostgreSQL"
LANCE, REDIS = "Lance", "datasketch on Redis"
_BULK_CALLS = ("add_many", "query_many")


class Entry(NamedTuple):
    name: str
    create: Callable[[], Contender]
    durable: bool = False
    sampled: tuple[str, ...] = ()
    """The bulk calls that are so slow that their rates are taken on a sample."""


def installed(peers: Iterable[str]) -> list[str]:
    """The peers that can run here. The others are named on standard error."""
    found = []
    for peer in peers:
        modules = ["datasketch", "redis"] if peer == "redis" else [peer]
        missing = [module for module in modules if importlib.util.find_spec(module) is None]
        if peer == "redis" and not shutil.which(redis_server.PROGRAM):
            missing.append(redis_server.PROGRAM)
        if missing:
            print(f"Leaving out {peer}. Not installed: {', '.join(missing)}.", file=sys.stderr)
        else:
            found.append(peer)
    return found


@contextlib.contextmanager
def entries(
    peers: Iterable[str], postgres: bool, unspaced: bool, scratch: Path
) -> Iterator[list[Entry]]:
    with contextlib.ExitStack() as servers:
        found = [Entry(NEARDEX, functools.partial(with_neardex.on_sqlite, scratch), durable=True)]
        if postgres:
            url = servers.enter_context(PostgresServer()).url
            found.append(Entry(POSTGRES, lambda: with_neardex.on_postgres(url), durable=True))
        for peer in installed(peers):
            if peer == "gaoya":
                from benchmarks.contenders.with_gaoya import Gaoya

                found.append(Entry(peer, lambda: Gaoya(unspaced)))
            elif peer == "rensa":
                from benchmarks.contenders.with_rensa import Rensa

                found.append(Entry(peer, lambda: Rensa(unspaced)))
            elif peer == "datasketch":
                from benchmarks.contenders.with_datasketch import Datasketch

                found.append(Entry(peer, lambda: Datasketch(unspaced), sampled=_BULK_CALLS))
            elif peer == "lance":
                from benchmarks.contenders.with_lance import Lance

                create = functools.partial(Lance, scratch, unspaced)
                found.append(Entry(LANCE, create, durable=True, sampled=("query_many",)))
            else:
                from benchmarks.contenders.with_datasketch import DatasketchOnRedis

                port = servers.enter_context(redis_server.running(scratch))
                create = functools.partial(DatasketchOnRedis, unspaced, port)
                found.append(Entry(REDIS, create, durable=True, sampled=_BULK_CALLS))
        yield found
