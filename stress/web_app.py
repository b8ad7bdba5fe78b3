"""A web application that opens its index, and uses it, before the server forks its workers."""

import os
from collections.abc import Callable
from typing import Any

from neardex import Index
from tests.writing import text

index = Index(os.environ["INDEX_LOCATION"])
index.add("master", text("master"))
index.query(text("master"))


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    """Add the document that the path names, find it again, and answer with the worker's id."""
    id = environ["PATH_INFO"].lstrip("/")
    assert index.add(id, text(id)) == "added"
    assert [match.id for match in index.query(text(id))] == [id]
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]
