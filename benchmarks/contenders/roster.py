"""Who takes part in a run, and the servers that they need."""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.contenders import with_neardex
from benchmarks.contenders.base import Contender
from tools.postgres_server import PostgresServer

PEERS = ("gaoya", "lance")
NEARDEX, POSTGRES = "neardex", "neardex on PostgreSQL"
LANCE = "Lance"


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
        if importlib.util.find_spec(peer) is None:
            print(f"Leaving out {peer}, which is not installed.", file=sys.stderr)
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
            else:
                from benchmarks.contenders.with_lance import Lance

                create = functools.partial(Lance, scratch, unspaced)
                found.append(Entry(LANCE, create, durable=True, sampled=("query_many",)))
        yield found
