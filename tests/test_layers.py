"""Imports point one way, in the order that ARCHITECTURE.md gives."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import neardex

PACKAGE = Path(neardex.__file__).parent
MAP = (Path(__file__).parents[1] / "ARCHITECTURE.md").read_text()


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def modules():
    for path in PACKAGE.rglob("*.py"):
        top = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not top.startswith("__") and top != "migrations":
            yield top, path


def test_each_layer_imports_only_from_those_above_it():
    rows = MAP.split("| In `src/neardex/`")[1].split("\n\n")[0].splitlines()[2:]
    level = {
        name: n for n, row in enumerate(rows) for name in re.findall(r"`(\w+)", row.split("|")[1])
    }
    assert {top for top, _ in modules()} == level.keys()
    upwards = [
        (path.name, name)
        for top, path in modules()
        for name in imports(path)
        if name.startswith("neardex.") and level.get(name.split(".")[1], 0) > level[top]
    ]
    assert upwards == []


def test_only_the_storage_packages_know_sql():
    databases = {"sqlalchemy", "sqlite3", "psycopg", "alembic"}
    knowing = {
        top for top, path in modules() for name in imports(path) if name.split(".")[0] in databases
    }
    assert knowing == {"db", "store"}


def test_each_type_name_has_one_meaning():
    defined = Counter(
        node.name
        for _, path in modules()
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in defined.items() if count > 1] == []


def test_no_module_is_in_an_import_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    graph = {
        module: {name if name in paths else name.rpartition(".")[0] for name in imports(path)}
        for module, path in paths.items()
    }
    assert "neardex.store.session" in graph["neardex.index"]
    graphlib.TopologicalSorter(graph).prepare()  # It raises CycleError, and names the circle.
