import functools
import os
import signal

import dask
import dask.bag
import distributed
import pytest
from writing import edited, families, text

import neardex

TIME_LIMIT_SECONDS = 120


@pytest.fixture(autouse=True)
def time_limit():
    """Fails a test that waits for ever, as a call on a cluster with no workers does."""

    def fail(*_):
        pytest.fail(f"The test took over {TIME_LIMIT_SECONDS} seconds.")

    previous = signal.signal(signal.SIGALRM, fail)
    signal.alarm(TIME_LIMIT_SECONDS)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two worker processes on loopback. One that dies is replaced."""
    # By default, a cluster looks for a worker 15 seconds after its death, and closes it for good
    # if it is not there. That also happens if a later test has just killed it again.
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1 hour"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=str(tmp_path_factory.mktemp("workers")),
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def bag(client):
    """`bag(documents)` cuts them into five partitions, with an empty one in the middle."""

    def bag(documents):
        cuts = [len(documents) * fourths // 4 for fourths in (0, 1, 2, 2, 3, 4)]
        parts = [functools.partial(list, documents[cuts[i] : cuts[i + 1]]) for i in range(5)]
        return dask.bag.from_delayed([dask.delayed(part)() for part in parts])

    return bag


@pytest.fixture(scope="session")
def documents():
    """Near-copies, exact copies near and far, blank texts, tokens, and a chain of revisions."""
    mixed = [(id, body, {"n": n}) for n, (id, body) in enumerate(families(40, 8, 4))]
    revision = text("chain")
    for step in range(40):
        revision = edited(revision, 1, step)
        mixed.insert(step * 37 % len(mixed), (f"revision{step}", revision))
    for n in range(0, 360, 12):
        id, body, *_ = mixed[n]
        mixed.insert(n + 1, (f"{id} shouted", body.upper()))
        mixed.append((f"{id} again", body))
    return [("blank", ""), ("blank too", " "), *mixed, ("tokens", mixed[0][1].split())]


@pytest.fixture(scope="session")
def verdicts(documents):
    return list(neardex.dedup(documents))


@pytest.fixture
def kill_a_worker(client):
    """Kills the worker of the tests' cluster that holds the most results."""

    def kill():
        held = client.has_what()
        address = max(held, key=lambda worker: len(held[worker]))
        os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)

    return kill
