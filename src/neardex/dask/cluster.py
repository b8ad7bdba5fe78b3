"""Reaching a cluster, and running tasks on it."""

import contextlib
import functools
import importlib
import operator
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeAlias

from neardex import validation
from neardex.errors import InvalidValueError, MissingExtraError, NeardexError

# Dask is optional, so it is imported on first use and its types cannot be named here.
Client: TypeAlias = Any
DaskFuture: TypeAlias = Any
Delayed: TypeAlias = Any
Bag: TypeAlias = Any

SPLIT_TASK_NAME = "split-shuffle"
"""The name of the tasks that each take one piece out of a worker's result during a shuffle.

Dask's scheduler never moves a task of this name to another worker. If it did, the whole result
would have to be sent there, and not just the one piece.
"""


class ClusterError(NeardexError, ConnectionError):
    """The scheduler cannot be reached, or the cluster could not finish the work.

    It is also raised when a worker has a different version of neardex from the client.
    """


def import_extra(module: str) -> Any:
    """Import one of Dask's modules, or raise an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError.naming("Work on a Dask cluster", "dask") from error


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
        MissingExtraError: If Dask is not installed.
    """
    distributed = import_extra("distributed")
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
        client = distributed.Client(address, timeout=timeout)
    except (OSError, RuntimeError, TypeError) as error:
        raise ClusterError(
            f"No Dask scheduler answers at {validation.short_repr(address)} ({error})."
            " Check the address, or start one with `dask scheduler`."
        ) from error
    with client:
        yield client


def resolve_client(client: Client | None) -> Client:
    """Check the `client` argument. If it is None, return the current Dask client."""
    distributed = import_extra("distributed")
    if client is None:
        try:
            return distributed.get_client()
        except ValueError:
            raise InvalidValueError(
                "There is no Dask client. Create a dask.distributed.Client first, or pass client=."
            ) from None
    if not isinstance(client, distributed.Client):
        raise validation.wrong_type("client", "a dask.distributed.Client", client)
    return client


def total_threads(client: Client) -> int:
    """Return how many threads the workers have in all, or 1 if there are no workers yet."""
    total: int = sum(client.nthreads().values())
    return max(total, 1)


@contextlib.contextmanager
def translate_errors(client: Client) -> Iterator[None]:
    """Raise `ClusterError` in place of the errors that mean Dask has abandoned the work."""
    distributed = import_extra("distributed")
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


def submit(client: Client, task: Callable[..., Any], *inputs: Any, **constants: Any) -> DaskFuture:
    """Start `task(*inputs, **constants)` on a worker.

    Dask replaces any futures in `inputs` with their results. The `constants` are hidden from it
    inside the function, so it spends no time searching them for futures.
    """
    bound = functools.partial(task, **constants)
    name = f"neardex-{task.__name__.strip('_').replace('_', '-')}"
    return client.map(bound, *([each] for each in inputs), key=name, pure=False)[0]


def exchange(
    client: Client, senders: Sequence[DaskFuture], receivers: int
) -> list[list[DaskFuture]]:
    """Regroup the results of some tasks by the task that is to receive them.

    The result of each sender must be a list with one piece for each receiver. This returns, for
    each receiver, the futures of its pieces in the order of the senders.
    """
    sources = [sender for sender in senders for _ in range(receivers)]
    indexes = [*range(receivers)] * len(senders)
    pieces = client.map(operator.getitem, sources, indexes, key=SPLIT_TASK_NAME, pure=False)
    return [pieces[receiver::receivers] for receiver in range(receivers)]


def as_bag(partitions: Sequence[DaskFuture]) -> Bag:
    """Make a bag from lists that are on the workers, with one partition for each list."""
    # Given bare futures, a bag keeps only their keys, and the scheduler then drops the data.
    copy_list = import_extra("dask").delayed(list, pure=False)
    return import_extra("dask.bag").from_delayed(list(map(copy_list, partitions)))
