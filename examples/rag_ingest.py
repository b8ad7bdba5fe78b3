"""Decides which chunks of a folder's files to embed, as files are added, edited and deleted.

Near-duplicate chunks form a group, and only the first member of each group has a vector. A chunk's
id is made from its content, so an edit is one chunk that goes and another that comes. Each file is
brought up to date in one transaction, so the table and the index always agree.

Run it as `python examples/rag_ingest.py FOLDER DATABASE`.
"""

import contextlib
import hashlib
import sqlite3
import sys
from pathlib import Path

from neardex import Index

SCHEMA = (
    "CREATE TABLE IF NOT EXISTS chunks (id TEXT PRIMARY KEY, file TEXT, text TEXT, vector BLOB)"
)


def embed(text):
    """Call your embedding model here."""
    print(f"embedding: {text[:50]}")
    return text.encode()[:16]


def update_file(database, index, name, text):
    """Make the table and the index agree with a file's text, which is empty if it was deleted."""
    paragraphs = filter(str.strip, text.split("\n\n"))
    chunks = {f"{name}#{hashlib.sha256(each.encode()).hexdigest()}": each for each in paragraphs}
    old_groups = {each.id: each.group for each in index.documents(where={"file": name})}
    gone = [id for id in old_groups if id not in chunks]
    new = [(id, name, chunk) for id, chunk in chunks.items() if id not in old_groups]

    database.executemany("DELETE FROM chunks WHERE id = ?", zip(gone))  # Their vectors go too.
    database.executemany("INSERT INTO chunks VALUES (?, ?, ?, NULL)", new)
    index.remove_many(gone)
    assignments = index.assign_many((id, chunk, {"file": name}) for id, _, chunk in new)

    # A new group needs a vector, and so does one that has just lost its first member.
    for group in [*(old_groups[id] for id in gone), *(each.group for each in assignments)]:
        first = index.members(group)[:1] or [None]
        lacking = database.execute("SELECT text FROM chunks WHERE id = ? AND vector IS NULL", first)
        for (chunk,) in lacking.fetchall():
            database.execute("UPDATE chunks SET vector = ? WHERE id = ?", (embed(chunk), *first))


def ingest(database, folder):
    with database:
        database.execute(SCHEMA)
        index = Index(database, indexed="file")
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.txt")}
    known = {name for (name,) in database.execute("SELECT DISTINCT file FROM chunks")}
    for name in sorted(known | paths.keys()):
        with database:
            database.execute("BEGIN IMMEDIATE")
            update_file(
                database, index, name, paths[name].read_text("utf-8") if name in paths else ""
            )


if __name__ == "__main__":
    folder, path = sys.argv[1:] or (Path(__file__).parent / "corpus", ":memory:")
    with contextlib.closing(sqlite3.connect(path)) as database:
        ingest(database, Path(folder))
