"""`neardex.warm_up`: doing in advance the work that would make a first call slow."""

import contextlib
import importlib

from neardex import jit
from neardex.index import Index

_TEXT = "This sentence has enough words in it to be found again as a passage."


def warm_up() -> None:
    """Compile and load every kernel now, with the modules and tables that a first call needs.

    Call it when a server starts, before it forks its workers. It takes several seconds the first
    time on a machine, and much less once the compiled code is cached. It touches no index, and
    leaves no thread or connection behind.
    """
    # A kernel registers itself when its module is imported, and the public names need them all.
    package = importlib.import_module("neardex")
    for name in package.__all__:
        getattr(package, name)
    jit.load_all_kernels()

    with contextlib.suppress(ImportError):
        importlib.import_module("psycopg")
    # This loads the tokenizer's tables, and whatever numpy, numba and Alembic import on first use.
    with Index(":memory:", id_type="str", passages=True, indexed="key", threads=1) as index:
        index.add_many([("a", _TEXT, {"key": 1})])
        index.assign("b", _TEXT)
        index.query(_TEXT, where={"key": 1})
        index.find_passages(_TEXT)
        list(index.documents(where={"key": 1}))
