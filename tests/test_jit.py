"""Kernels give the same answers whatever has happened to numba's cache and its settings."""

import os
import subprocess
import sys

import pytest

KERNEL = """
import logging

import numpy as np

from neardex.jit import helper, kernel


@helper
def widen(byte):
    return byte << 8  # In plain Python, this would overflow a uint8.


@kernel("uint8[]")
def total(data):
    return np.array([widen(byte) for byte in data]).sum()


logging.basicConfig(level=logging.INFO)
print(total(np.arange(4, dtype=np.uint8)))
"""
SIGNATURE = """
import neardex, numba

print(neardex.compare("one two three four five six", "one two three four five seven"))
print(int(numba.config.DISABLE_JIT))
"""


@pytest.fixture
def run(tmp_path):
    def run(program, **environment):
        script = tmp_path / "program.py"
        if not script.exists():
            script.write_text(program)
        result = subprocess.run(
            [sys.executable, script], env=os.environ | environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result

    return run


def cut_short(content):
    return content[: len(content) // 2]


def zero_machine_code(content):
    """Leaves the pickle around the code intact, so that numba would load it."""
    start = max(content.find(b"\x7fELF"), 100)
    return content[:start] + bytes(1000) + content[start + 1000 :]


@pytest.mark.parametrize(
    ("suffix", "damage"), [("nbi", cut_short), ("nbc", cut_short), ("nbc", zero_machine_code)]
)
def test_a_damaged_cache_file_is_replaced(run, tmp_path, suffix, damage):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    run(KERNEL, **cache)
    [file] = tmp_path.glob(f"cache/*/*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    healing, healed = run(KERNEL, **cache), run(KERNEL, **cache)
    assert healing.stdout == healed.stdout == "1536\n"
    assert "Compiling" in healing.stderr
    assert "Compiling" not in healed.stderr


def test_a_kernel_is_compiled_even_if_the_jit_is_disabled(run):
    assert run(KERNEL, NUMBA_DISABLE_JIT="1").stdout == "1536\n"


def test_disabling_the_jit_changes_no_answer_and_still_holds_for_the_application(run):
    similarity, is_disabled = run(SIGNATURE, NUMBA_DISABLE_JIT="1").stdout.splitlines()
    assert similarity == run(SIGNATURE).stdout.splitlines()[0]
    assert is_disabled == "1"


def test_a_change_to_a_helper_in_another_file_compiles_the_kernel_again(run, tmp_path):
    program = KERNEL.replace("@kernel", "from other import widen\n@kernel")
    source = "from neardex.jit import helper\n@helper\ndef widen(byte): return byte * {}"
    for factor, is_compiled in ((2, True), (2, False), (30, True)):
        (tmp_path / "other.py").write_text(source.format(factor))
        result = run(program)
        assert int(result.stdout) == 6 * factor
        assert ("Compiling" in result.stderr) == is_compiled
