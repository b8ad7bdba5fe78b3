"""What an editor shows for a public name explains all of its parameters."""

import dataclasses
import importlib
import inspect
import re

import pytest

MODULES = ["neardex", "neardex.sources", "neardex.frames", "neardex.report", "neardex.dask"]


def public_objects():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value) or inspect.isclass(value):
                yield name, value
            for member, inner in vars(value).items() if inspect.isclass(value) else ():
                inner = getattr(inner, "fget", None) or getattr(inner, "__func__", inner)
                if inspect.isfunction(inner) and not member.startswith("_"):
                    yield f"{name}.{member}", inner


def parameters(value):
    if not inspect.isclass(value):
        return set(inspect.signature(inspect.unwrap(value)).parameters) - {"self", "cls"}
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        return set(inspect.signature(value).parameters)
    # Of the other classes, users construct only this one themselves.
    return parameters(value.__init__) if value.__name__ == "Index" else set()


PUBLIC = dict(public_objects())


@pytest.mark.parametrize("value", PUBLIC.values(), ids=PUBLIC)
def test_a_docstring_explains_every_parameter(value):
    assert value.__doc__
    explained = set(re.findall(r"^\s+\**(\w+):\s", value.__doc__, re.MULTILINE))
    assert parameters(value) <= explained
