"""After `warm_up`, the workers of a server that forks have nothing left to compile or load."""

import subprocess
import sys
from pathlib import Path

import neardex

SERVER = """
import os, sys, threading

import neardex

neardex.warm_up()
assert threading.active_count() == 1
from numba.core import event
from writing import edited, shrink_segments, text

shrink_segments(setattr)
body = text(1, 100)
documents = [(str(n), edited(body, n % 3, n), {"tenant": n % 2, "file": n}) for n in range(100)]


def every_kind_of_request(index):
    where = {"tenant": 0}
    index.add("a", body, where)
    index.add_many(documents[:50])
    index.add_if_new("b", body, where)
    index.assign_many(documents[50:70])
    index.update("a", {"tenant": 1})
    for options in {}, {"exact": True}, {"measure": "containment"}, {"threshold": 0.1}:
        list(index.dedup(documents[70:], **options))
        assert index.query(body, where=where, **options)
        assert all(index.query_many([body, body.split()], where=where, **options))
        assert index.similar_to("a", **options)
    assert index.query(index.sign(body), where=where)
    assert index.find_passages(body, where=where)
    for exact in False, True:
        assert list(index.pairs(exact=exact)) and list(index.clusters(exact=exact))
    assert list(index.pairs(limit=3))
    index.prune(where={"file": 3})
    index.rebuild(bag=True, unit="char", ignore=[text(2)], stop_words=["the"])
    index.compact()
    assert index.check().ok
    neardex.compare(body, "Ünïcode 港口 " + body)
    neardex.minhash_signature(neardex.tokenize(body), 64)
    neardex.find_boilerplate([body + text(n) for n in range(30)])
    list(neardex.dedup(documents))


if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
# numba takes this lock to compile a kernel, and also to load one from its cache.
with event.install_recorder("numba:compiler_lock") as recorder:
    settings = {"store_text": True, "passages": True, "partition_by": "tenant", "indexed": "file"}
    with neardex.Index(sys.argv[1], **settings) as index:
        modules = set(sys.modules)
        every_kind_of_request(index)
assert recorder.buffer == []
imported = {name.partition(".")[0] for name in sys.modules.keys() - modules}
assert imported <= sys.stdlib_module_names, sys.modules.keys() - modules
"""
COUNT = "import neardex.jit; neardex.warm_up(); print(len(neardex.jit._kernel_loaders))"


def run(*arguments):
    result = subprocess.run(
        [sys.executable, *arguments], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result


def test_no_request_in_a_forked_worker_loads_a_kernel_or_a_library(location):
    run("-c", SERVER, location)


def test_every_kernel_in_the_package_is_found():
    sources = (path.read_text() for path in Path(neardex.__file__).parent.rglob("*.py"))
    assert int(run("-c", COUNT).stdout) == sum(source.count("\n@kernel(") for source in sources)


def test_the_command_compiles_everything():
    assert "Everything is compiled" in run("-m", "neardex", "compile").stderr
