"""Check that Dask gives the results of one process, and measure its traffic and memory.

    python -m benchmarks.distributed [--sizes 250000 1000000] [--workers 2]

Each run has a process of its own, so that its peak memory is its own. The exit status is 1 if any
results differ.
"""

import argparse
import functools
import logging
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import xxhash

import neardex
import neardex.dask
from benchmarks import generator, processes
from benchmarks.results import machine

PARTITION = 50_000


class Summary(NamedTuple):
    """The length and hash of a long list of results. The hash depends on their order."""

    count: int
    digest: str

    @classmethod
    def of(cls, results: Iterable[object]) -> "Summary":
        hashed, count = xxhash.xxh3_128(), 0
        for result in results:
            hashed.update(str(result).encode())
            count += 1
        return cls(count, hashed.hexdigest())


class Run(NamedTuple):
    results: dict[str, Summary]
    seconds: float
    peak: float
    worker_peak: float = 0
    shuffled: int = 0
    transferred: int = 0


def peak_megabytes() -> float:
    return processes.megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def in_one_process(job: str, size: int) -> Run:
    start, documents = time.perf_counter(), generator.documents(0, size)
    if job == "pairs":
        with tempfile.TemporaryDirectory() as folder, neardex.Index(f"{folder}/a.db") as index:
            index.add_many(documents)
            results = {"pairs": Summary.of(index.pairs())}
    else:
        dropped = []

        def kept() -> Iterator[str]:
            # A list is decided as a whole, as on a cluster. An iterator is decided in stretches.
            for verdict in neardex.dedup(list(documents)):
                if verdict.kept:
                    yield verdict.id
                else:
                    dropped.append(verdict)

        results = {"kept": Summary.of(kept()), "dropped": Summary.of(dropped)}
    return Run(results, time.perf_counter() - start, peak_megabytes())


def partition(start: int, size: int) -> list[tuple[str, str]]:
    return list(generator.documents(start, min(start + PARTITION, size)))


def watch_scheduler(cluster: Any, kill: bool) -> Any:
    """Count the bytes shuffled. With `kill`, kill the first worker that sends its signatures."""
    from distributed import SchedulerPlugin

    class Watcher(SchedulerPlugin):
        shuffled, killed = 0, False

        def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
            if (start, finish) != ("processing", "memory"):
                return
            task = cluster.scheduler.tasks[key]
            if task.prefix.name == "cut_into_pieces":
                self.shuffled += task.nbytes
            elif task.prefix.name == "send_documents" and kill and not self.killed:
                pids = {nanny.worker_address: nanny.pid for nanny in cluster.workers.values()}
                os.kill(pids[next(iter(task.who_has)).address], signal.SIGKILL)
                self.killed = True

    watcher = Watcher()
    cluster.scheduler.add_plugin(watcher)
    return watcher


def on_dask(job: str, size: int, workers: int, kill: bool) -> Run:
    import dask.bag
    from distributed import Client, LocalCluster

    def fetched(bag: Any) -> Iterator[str]:
        # Each partition is joined into one string, because Dask would send a list item by item.
        texts = bag.map_partitions(lambda results: ["\n".join(map(str, results))])
        for future in client.compute(texts.to_delayed()):
            yield from future.result()[0].splitlines()

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        watcher, start = watch_scheduler(cluster, kill), time.perf_counter()
        read = dask.delayed(functools.partial(partition, size=size))
        corpus = dask.bag.from_delayed([read(first) for first in range(0, size, PARTITION)])
        if job == "pairs":
            results = {"pairs": Summary.of(fetched(neardex.dask.pairs(corpus)))}
        else:
            kept, dropped = neardex.dask.dedup(corpus)
            results = {
                "kept": Summary.of(fetched(kept.pluck(0))),
                "dropped": Summary.of(fetched(dropped)),
            }
        seconds = time.perf_counter() - start
        if kill and not watcher.killed:
            raise RuntimeError("The run ended before a worker was killed.")
        sent = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        worker_peak = max(client.run(peak_megabytes).values())
    return Run(
        results, seconds, peak_megabytes(), worker_peak, watcher.shuffled, sum(sent.values())
    )


def in_new_process(run: Callable[..., Run], *arguments: object) -> Run:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(run, *arguments).result()


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[250_000, 1_000_000])
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()

    print(
        f"{machine()}\n"
        f"{arguments.workers} workers of one thread, and partitions of {PARTITION:,} documents.\n"
        "One process holds the texts for dedup in a list.\n"
        "Times include making the texts. The client's process holds the scheduler too.\n"
        "Shuffled is every piece of every shuffle. Moved is all that workers sent to any process.\n"
    )
    heads = ["Documents", "Job", "Run", "Results", "Same", "Seconds", "Client peak (MB)"]
    heads += ["Worker peak (MB)", "Shuffled (B/doc)", "Moved (B/doc)"]
    row(*heads)
    row(*["---"] * len(heads))
    agreed = True
    for size in arguments.sizes:
        for job in ("pairs", "dedup"):
            expected = in_new_process(in_one_process, job, size)
            for name, kill in (("one process", None), ("Dask", False), ("worker killed", True)):
                run = (
                    expected
                    if kill is None
                    else in_new_process(on_dask, job, size, arguments.workers, kill)
                )
                same = run.results == expected.results
                agreed &= same
                found = ", ".join(f"{each.count:,} {what}" for what, each in run.results.items())
                # A killed worker takes its counters with it.
                costs = [run.worker_peak, run.shuffled / size, run.transferred / size]
                row(
                    *(
                        f"{size:,}",
                        job,
                        name,
                        found,
                        "" if kill is None else "yes" if same else "NO",
                    ),
                    *(f"{run.seconds:.1f}", f"{run.peak:,.0f}"),
                    *(f"{cost:,.0f}" if kill is False else "" for cost in costs),
                )
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
