"""Keeps the chunks of a folder's files in a table, for retrieval, and re-reads only what changed.

Each file is replaced in one transaction, so a crash never leaves half of it, and the table and the
index always agree. Run it as `python examples/rag_ingest.py FOLDER DATABASE`.
"""

import contextlib
import hashlib
import sqlite3
import sys
from pathlib import Path

from neardex import Index

SCHEMA = """
CREATE TABLE IF NOT EXISTS files (name TEXT PRIMARY KEY, digest TEXT);
CREATE TABLE IF NOT EXISTS chunks (id TEXT PRIMARY KEY, file TEXT, text TEXT);
CREATE INDEX IF NOT EXISTS chunks_by_file ON chunks (file);
"""


def forget(database, index, name):
    database.execute("DELETE FROM files WHERE name = ?", (name,))
    database.execute("DELETE FROM chunks WHERE file = ?", (name,))
    index.prune(where={"file": name})  # The key is indexed, so this reads only the file's chunks.


def store(database, index, name, digest, text):
    paragraphs = filter(str.strip, text.split("\n\n"))
    chunks = [(f"{name}#{number}", name, chunk) for number, chunk in enumerate(paragraphs)]
    database.execute("INSERT INTO files VALUES (?, ?)", (name, digest))
    database.executemany("INSERT INTO chunks VALUES (?, ?, ?)", chunks)
    index.add_many((id, chunk, {"file": name}) for id, _, chunk in chunks)


def ingest(database, folder):
    with database:
        database.executescript(SCHEMA)
        index = Index(database, indexed="file")
    known = dict(database.execute("SELECT name, digest FROM files"))
    for path in sorted(folder.rglob("*.txt")):
        name, text = path.relative_to(folder).as_posix(), path.read_text("utf-8")
        digest = hashlib.sha256(text.encode()).hexdigest()
        if known.pop(name, None) != digest:
            with database:
                forget(database, index, name)
                store(database, index, name, digest, text)
            print(f"read {name}")
    for name in known:
        with database:
            forget(database, index, name)
        print(f"forgot {name}")
    # A retriever needs only one chunk of each cluster.
    for first, *copies in index.clusters():
        print(f"{first} is repeated in {', '.join(copies)}")


if __name__ == "__main__":
    folder, path = sys.argv[1:] or (Path(__file__).parent / "corpus", ":memory:")
    with contextlib.closing(sqlite3.connect(path)) as database:
        ingest(database, Path(folder))
