"""Deduplicate JSON Lines with a peer: `python -m benchmarks.contenders.dedup_script PEER IN OUT`"""

import gc
import importlib
import itertools
import os
import sys

import msgspec


def main(peer: str, source: str, target: str) -> None:
    keep_flags = importlib.import_module(f"benchmarks.contenders.with_{peer}").keep_flags
    with open(source, "rb") as file, open(target, "wb") as kept:
        lines, ahead = itertools.tee(file)
        flags = keep_flags(msgspec.json.decode(line)["text"] for line in ahead)
        kept.writelines(itertools.compress(lines, flags))
        kept.flush()
        os._exit(0)  # The work is done. Freeing the index object by object should not be timed.


if __name__ == "__main__":
    gc.disable()  # It would scan datasketch's millions of sets again and again.
    main(*sys.argv[1:])
