"""The earlier release of neardex that a suite runs beside this one."""

import argparse
import shutil
import subprocess
from pathlib import Path

from benchmarks import processes, workers
from benchmarks.results import Cell, Figure, Table
from benchmarks.workers import Environment, Trial

NAME = "baseline"
SIZE = "bytes a document"
_CHECKOUTS = processes.ROOT / "build" / "baselines"


def add_argument(parser: argparse.ArgumentParser, *, required: bool) -> None:
    parser.add_argument(
        "--baseline",
        type=environment,
        required=required,
        metavar="PYTHON_OR_COMMIT",
        help="another environment's python, or a git commit to run on this environment's packages",
    )


def environment(given: str) -> Environment:
    if Path(given).is_file():
        return Environment(str(Path(given).absolute()))  # Resolving it would leave the environment.
    found = _git("rev-parse", "--verify", "--quiet", f"{given}^{{commit}}")
    if found.returncode:
        raise argparse.ArgumentTypeError(f"{given} is neither a file nor a git commit")
    commit = found.stdout.strip()
    checkout = _CHECKOUTS / commit
    if not checkout.exists():  # It is kept, so that its kernels are compiled only once.
        _CHECKOUTS.mkdir(parents=True, exist_ok=True)
        archive, unpacked = checkout.with_suffix(".zip"), checkout.with_suffix(".partial")
        _git("archive", "--output", str(archive), commit).check_returncode()
        shutil.unpack_archive(archive, unpacked)
        unpacked.rename(checkout)
        archive.unlink()
    return Environment(source=str(checkout / "src"))


def speedup(label: str, ours: float, theirs: float, at_least: float) -> Figure:
    """From the time that each takes for the same work."""
    return Figure(f"{label}: speed against the {NAME}", theirs / ours, "x", at_least)


def side_by_side(
    title: str,
    note: str,
    other: Environment,
    trial: Trial,
    at_least: float,
    targets: dict[str, float] | None = None,
) -> Table:
    """Run a trial on this code and on the baseline, in turns, and compare each measurement.

    Each is held to its speed in `targets`, or else to `at_least`.
    """
    measured = workers.medians({"neardex": (Environment(), trial), NAME: (other, trial)})
    rows: list[list[Cell]] = []
    figures = []
    for work, ours in measured["neardex"].items():
        theirs = measured[NAME][work]
        if work == SIZE:
            rows.append([work, ours, theirs])
            figures.append(Figure("Size against the baseline", ours / theirs, "x", at_most=1))
        else:
            rows.append([f"{work}, ms", ours * 1e3, theirs * 1e3])
            figures.append(speedup(work, ours, theirs, (targets or {}).get(work, at_least)))
    return Table(title, note, ["Work", "neardex", NAME], rows, figures)


def _git(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", *arguments], cwd=processes.ROOT, capture_output=True, text=True)
