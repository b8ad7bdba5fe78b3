import io
import sys

import pytest

from neardex.sources import streams


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Saves a file in the working directory, which is a new one, and returns its name."""
    monkeypatch.chdir(tmp_path)

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


@pytest.fixture
def stdin(monkeypatch):
    """Makes the given bytes the standard input."""
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.fixture
def tiny_chunks(monkeypatch):
    """Cuts every input at many places, as only large files are otherwise."""
    monkeypatch.setattr(streams, "CHUNK_BYTES", 7)
    monkeypatch.setattr(streams, "HEAD_BYTES", 16)
