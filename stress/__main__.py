"""python -m stress [kills] [contention] [damage]"""

import argparse
import tempfile
from pathlib import Path

from stress import contention, damage, kills

TRIALS = {
    "kills": lambda folder, seed: dict(kills.run(folder, 500, seed)),
    "contention": lambda folder, _: contention.run(str(folder / "shared.db"), 60),
    "damage": lambda folder, seed: dict(damage.run(folder, 1000, seed)),
}

parser = argparse.ArgumentParser(prog="python -m stress", description="The long trials.")
parser.add_argument("trials", nargs="*", help=f"any of {', '.join(TRIALS)}; all by default")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
for unknown in set(arguments.trials) - TRIALS.keys():
    parser.error(f"there is no trial {unknown!r}")
for name in arguments.trials or TRIALS:
    with tempfile.TemporaryDirectory() as scratch:
        print(f"{name} passed: {TRIALS[name](Path(scratch), arguments.seed)}", flush=True)
