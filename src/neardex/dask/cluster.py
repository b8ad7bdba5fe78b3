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
Future: TypeAlias = Any
Delayed: TypeAlias = Any
Bag: TypeAlias = Any

PIECE = "split-shuffle"
"""The scheduler never moves a task of this name away from its input, which is all of the pieces."""


class ClusterError(NeardexError, ConnectionError):
    """The scheduler cannot be reached, or the cluster could not finish the work."""


def load(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError.naming("Work on a Dask cluster", "dask") from error


@contextlib.contextmanager
def connect(address: str, *, timeout: float = 10.0) -> Iterator[Client]:
    """A client of the scheduler at `address`, such as `tcp://10.0.0.5:8786`."""
    distributed = load("distributed")
    timeout = validation.number("timeout", timeout, 86_400)
    if not isinstance(address, str):
        raise validation.wrong_type("A scheduler's address", "a str", address)
    try:
        if not distributed.comm.get_address_host_port(address, strict=True)[0]:
            raise ValueError("no host")
    except (ValueError, TypeError, NotImplementedError):
        raise InvalidValueError(
            f"{validation.short_repr(address)} is not a scheduler's address. One looks like tcp://HOST:8786."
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


def chosen(client: Client | None) -> Client:
    """The given client, or else the current one."""
    distributed = load("distributed")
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


def threads(client: Client) -> int:
    total: int = sum(client.nthreads().values())
    return max(total, 1)


@contextlib.contextmanager
def reporting(client: Client) -> Iterator[None]:
    """Turn Dask's ways of giving up into a `ClusterError`."""
    distributed = load("distributed")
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


def submit(client: Client, task: Callable[..., Any], *inputs: Any, **constants: Any) -> Future:
    """Run `task(*inputs, **constants)`. Dask searches the inputs for futures, and nothing else."""
    bound = functools.partial(task, **constants)
    name = f"neardex-{task.__name__.strip('_').replace('_', '-')}"
    return client.map(bound, *([each] for each in inputs), key=name, pure=False)[0]


def exchange(client: Client, senders: Sequence[Future], receivers: int) -> list[list[Future]]:
    """Each sender is a list with a piece for each receiver. Returns each receiver's pieces."""
    sources = [sender for sender in senders for _ in range(receivers)]
    places = [*range(receivers)] * len(senders)
    pieces = client.map(operator.getitem, sources, places, key=PIECE, pure=False)
    return [pieces[receiver::receivers] for receiver in range(receivers)]


def as_bag(partitions: Sequence[Future]) -> Bag:
    """A bag of lists that are on the workers."""
    # Given bare futures, a bag keeps only their keys, and the scheduler then drops the data.
    holding = load("dask").delayed(list, pure=False)
    return load("dask.bag").from_delayed(list(map(holding, partitions)))
