"""Reaching a cluster, and running tasks on it."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

import dask
import dask.bag
import dask.dataframe
import distributed
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from distributed import Client

from neardex import __version__, validation
from neardex.errors import InvalidValueError, NeardexError

KEEP_OBJECTS = {"dataframe.convert-string": False}
"""Without this setting, Dask turns every Python object in a new dataframe into a string."""


class ClusterError(NeardexError, ConnectionError):
    """The scheduler cannot be reached, or the cluster could not finish the work.

    It is also raised when a worker has a different version of neardex from the client.
    """


@contextlib.contextmanager
def connect(address: str, *, timeout: float = 10.0) -> Iterator[Client]:
    """Connect to a Dask scheduler for the length of a `with` block.

    Args:
        address: The scheduler's address, such as `tcp://10.0.0.5:8786`.
        timeout: How many seconds to wait for the scheduler to answer.

    Returns:
        A context manager that gives a `dask.distributed.Client`, and closes it at the end. Inside
        the block it is the current client, so other calls need no `client` argument.

    Raises:
        ClusterError: If no scheduler answers in time.
        InvalidTypeError, InvalidValueError: If the address is malformed or the timeout is invalid.
    """
    timeout = validation.number("timeout", timeout, 86_400)
    if not isinstance(address, str):
        raise validation.wrong_type("A scheduler's address", "a str", address)
    try:
        if not distributed.comm.get_address_host_port(address, strict=True)[0]:
            raise ValueError("no host")
    except (ValueError, TypeError, NotImplementedError):
        raise InvalidValueError(
            f"{validation.short_repr(address)} is not a scheduler's address."
            " One looks like tcp://HOST:8786."
        ) from None
    try:
        client = Client(address, timeout=timeout)
    except (OSError, RuntimeError, TypeError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {validation.short_repr(address)} ({error})."
            " Check the address, or start one with `dask scheduler`."
        ) from error
    with client:
        yield client


def resolve_client(client: Client | None) -> Client:
    """Check the `client` argument and its workers. If it is None, return the current client."""
    try:
        client = distributed.get_client() if client is None else client
    except ValueError:
        raise InvalidValueError(
            "There is no Dask client. Create a dask.distributed.Client first, or pass client=."
        ) from None
    if not isinstance(client, Client):
        raise validation.wrong_type("client", "a dask.distributed.Client", client)
    with translate_errors(client):
        # A lambda is sent whole, so it runs even on a worker that lacks this version's functions.
        versions = client.run(lambda: __import__("neardex").__version__, on_error="ignore")
    for version in versions.values():
        require_same_version(version, __version__)
    return client


def require_same_version(on_worker: str, on_client: str) -> None:
    if on_worker != on_client:
        raise ClusterError(
            f"A worker has neardex {on_worker}, but the client has {on_client}. Install the same"
            " version on all of them."
        )


def total_threads(client: Client) -> int:
    """Return how many threads the workers have in all, or 1 if there are no workers yet."""
    total: int = sum(client.nthreads().values())
    return max(total, 1)


@contextlib.contextmanager
def translate_errors(client: Client) -> Iterator[None]:
    """Raise `ClusterError` in place of the errors that mean Dask has abandoned the work."""
    try:
        yield
    except distributed.KilledWorker as error:
        raise ClusterError(
            "Every worker that tried one task died, which usually means too little memory."
            " Use smaller partitions, or larger workers."
        ) from error
    except Exception as error:
        lost = isinstance(error, CancelledError | distributed.comm.CommClosedError)
        if isinstance(error, NeardexError) or (client.status == "running" and not lost):
            raise
        raise ClusterError(
            "The Dask cluster dropped the work: its scheduler, or too many of its workers, went"
            " away. Check the cluster, and run this again."
        ) from error


def for_each(task: Callable[..., Any], *inputs: Iterable[Any], **constants: Any) -> list[Delayed]:
    """Like `map`, but return delayed calls, each of which also gets the `constants`.

    The constants are hidden from Dask inside the function, so it spends no time searching them.
    """
    call = dask.delayed(functools.partial(task, **constants), pure=False)
    return list(map(call, *inputs))


def start_bag(client: Client, partitions: Sequence[Delayed]) -> dask.bag.Bag:
    """Start computing some lists, and return a bag of them, which keeps them on the workers."""
    # Given bare futures, a bag keeps only their keys, and the scheduler then drops the data.
    return dask.bag.from_delayed(for_each(list, client.compute(partitions)))


def as_frame(rows: Sequence[tuple[Any, ...]], columns: Sequence[str]) -> pd.DataFrame:
    """Make a frame to shuffle. Only its first column has a type, so pandas changes no value."""
    return pd.DataFrame(rows, columns=columns, dtype=object).astype({columns[0]: "int64"})


def shuffle(
    frames: Sequence[Delayed], columns: Sequence[str], boundaries: Sequence[int]
) -> list[Delayed]:
    """Regroup the rows of some pandas frames by the first of their `columns`, which holds integers.

    Frame `i` of the result has the rows whose value is from `boundaries[i]` to just below the next
    boundary, in no particular order.
    """
    # Each frame is cut into pieces first, which Dask then moves as the cells of a small table. It
    # would otherwise add two columns to every row, and copy them all several times.
    tables = for_each(_cut_into_pieces, frames, column=columns[0], boundaries=boundaries)
    meta, divisions = as_frame([], ["destination", "piece"]), list(range(len(boundaries)))
    with dask.config.set(KEEP_OBJECTS):
        table = dask.dataframe.from_delayed(tables, meta, verify_meta=False)
        # Only the task-based method can move Python objects.
        table = table.set_index("destination", divisions=divisions, shuffle_method="tasks")
        return for_each(_join_pieces, table.to_delayed(), columns=columns)


def _cut_into_pieces(frame: pd.DataFrame, column: str, boundaries: Sequence[int]) -> pd.DataFrame:
    groups = frame.groupby(np.searchsorted(boundaries, frame[column], "right") - 1)
    pieces = [(i, group.reset_index(drop=True)) for i, group in groups]
    return as_frame(pieces, ["destination", "piece"])


def _join_pieces(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    return (
        pd.concat(list(table["piece"]), ignore_index=True) if len(table) else as_frame([], columns)
    )
