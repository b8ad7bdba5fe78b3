"""One index at several sizes, each in a process of its own."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks import indexes, processes
from benchmarks import options as shared
from benchmarks.results import Figure, Table
from benchmarks.suites import scale_run
from benchmarks.suites.scale_run import Measured, Plan

_WARM_UP = 20_000
_COLUMNS = [
    "Documents", "Docs/s", "First tenth", "Last tenth", "Peak MB adding", "Bytes a document",
    "Early query, µs", "Warm query, µs", "Found", "Median add, µs", "Longest add, s",
    "Peak MB in all",
]  # fmt: skip


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=shared.count,
        default=[100_000, 1_000_000, 10_000_000],
        help="documents in each index",
    )
    parser.add_argument(
        "--sequential-ids", action="store_true", help="ids in ascending order, not random ones"
    )
    shared.add_count(parser, "--chunk", 25_000, "documents generated for each call of add_many")
    shared.add_count(parser, "--queries", 2000, "timed queries, early and again when warm")
    shared.add_count(parser, "--adds", 12_000, "single adds, enough for flushes and a merge")


def run(options: Namespace, scratch: Path) -> Iterator[Table]:
    sizes = sorted(options.sizes)
    if sizes[0] < 10:
        options.error("each size must be 10 or more")
    plan = Plan(0, not options.sequential_ids, options.chunk, options.queries, options.adds)
    # Compiling a kernel would count towards the first size's time and memory.
    _measure(plan._replace(documents=min(_WARM_UP, sizes[0])), scratch)
    runs = [_measure(plan._replace(documents=size), scratch) for size in sizes]
    yield Table(
        f"Scale, with {'random' if plan.random_ids else 'sequential'} ids",
        f"Generated documents, made {options.chunk:,} at a time outside the timings but inside the"
        " memory figures. Half of the queries are indexed texts, and Found is the share of those"
        f" that list themselves. Early queries are the first {options.queries:,} on a newly"
        f" opened index, and warm ones follow {scale_run.WARMING_ROUNDS} times as many. The longest"
        f" add is of {options.adds:,}.",
        _COLUMNS,
        [list(each) for each in runs],
        list(_figures(runs)),
    )


def _measure(plan: Plan, scratch: Path) -> Measured:
    with indexes.fresh_path(scratch) as path:
        report = path.parent.with_suffix(".json")
        processes.python("-m", scale_run.__name__, json.dumps(plan), path, report)
        return Measured(*json.loads(report.read_text()))


def _figures(runs: list[Measured]) -> Iterator[Figure]:
    smallest = runs[0]
    for each in runs:
        size = f"{each.documents:,}"
        slowing = each.last_rate / each.first_rate
        yield Figure(f"{size}: peak memory adding", each.adding_megabytes, " MB", at_most=600)
        yield Figure(f"{size}: disk a document", each.document_bytes, " B", at_most=1200)
        yield Figure(f"{size}: last tenth's rate against the first's", slowing, "x", at_least=0.7)
        yield Figure(f"{size}: longest single add", each.longest_add_seconds, " s", at_most=2)
        if each is not smallest:
            against = f"{size} against {smallest.documents:,}"
            query = each.query_microseconds / smallest.query_microseconds
            yield Figure(f"{against}: add rate", each.rate / smallest.rate, "x", at_least=0.5)
            yield Figure(f"{against}: time of a warm query", query, "x", at_most=8)
