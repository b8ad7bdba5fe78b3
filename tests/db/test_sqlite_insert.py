"""Rows that go into SQLite a column at a time must come out as they went in."""

import contextlib
import os
import random
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

from neardex.db import sqlite_insert

INTEGERS = [0, 1, -1, 9999, 10_000, -(10**18), 2**63 - 1, -(2**63)]
TEXTS = ["", "{}", 'a "quoted\\" one', "tab\tline\n\x01\x7f", "ü 世界 😀", "12", "null", "\\u0041"]


@pytest.mark.parametrize("count", [0, 1, 47, 48, 500, 4097, 9000])
def test_every_kind_of_column(count):
    rng = random.Random(count)
    integers = [rng.choice([*INTEGERS, rng.getrandbits(64) - 2**63]) for _ in range(count)]
    matrix = np.random.default_rng(count).integers(0, 3, (count, 5), np.uint32)
    plain = [
        range(7, 7 + count),
        integers,
        [5] * count,
        rng.choices(TEXTS, k=count),
        rng.choices(TEXTS, k=count),
        [rng.randbytes(rng.choice([0, 0, 1, 300])) for _ in range(count)],
        [b""] * count,
        tuple(["same"] * count),
    ]
    expected = zip(*plain, integers, [row.tobytes() for row in matrix], strict=True)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (a, b, c, d, e, f, g, h, i, j)")
        sqlite_insert.insert(database.cursor(), "t", [*plain, np.array(integers, np.int64), matrix])
        assert database.execute("SELECT * FROM t").fetchall() == list(expected)


@pytest.mark.parametrize("scope, spills", [("nullcontext()", False), ("index.transaction()", True)])
def test_only_a_transaction_uses_a_temporary_folder(tmp_path, scope, spills):
    """What undoes a part of one can be too large for memory."""
    (folder := tmp_path / "temporary").mkdir()
    os.utime(folder, (0, 0))
    script = f"""
import sys, neardex
from contextlib import nullcontext
with neardex.Index(sys.argv[1]) as index:
    with index.transaction():
        index.add("first", "text")
    with {scope}:
        index.add_many((str(n * 7919 % 30011), f"text {{n}}") for n in range(30000))
"""
    environment = os.environ | {"SQLITE_TMPDIR": str(folder)}
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.db"], env=environment, check=True)
    assert (folder.stat().st_mtime > 0) == spills
