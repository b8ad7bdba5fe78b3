"""`python -m benchmarks SUITE ...`"""

import argparse
import gc
import importlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import results

SUITES = (
    "compare", "release", "shortcuts", "growth", "dedup", "features", "startup", "scale", "sizes",
    "quality", "short_texts",
)  # fmt: skip


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m benchmarks")
    commands = top.add_subparsers(dest="suite", required=True)
    for name in SUITES:
        module = importlib.import_module(f"benchmarks.suites.{name}")
        command = commands.add_parser(
            name,
            help=module.__doc__.splitlines()[0],
            description=module.__doc__,
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        )
        command.set_defaults(module=module, error=command.error)
        module.add_arguments(command)
    return top


def main(arguments: Sequence[str] | None = None) -> None:
    options = parser().parse_args(arguments)
    print(results.machine(), end="\n\n", flush=True)
    try:
        with tempfile.TemporaryDirectory(prefix="neardex-benchmarks-") as scratch:
            for table in options.module.run(options, Path(scratch)):
                print(table.markdown(), end="\n\n", flush=True)
    finally:
        gc.unfreeze()  # See `timing.settle`.


if __name__ == "__main__":
    main()
