"""Read files, folders and standard input as streams of documents.

Example:
    from neardex.sources import read

    index.add_many(read("feed.csv", text_fields=["body"]))

`read` returns a `Reading`, which lists the input files (`files`), opens and decompresses each one
(`streams`), and passes it to the reader for its format (`formats`). A reader yields rows, which
become documents a chunk at a time (`records`). For `dedup`, a `RecordWriter` writes the kept
records back out (`writer`).
"""

from neardex.outputs import index_files
from neardex.sources.documents import html_text
from neardex.sources.files import is_whole_file
from neardex.sources.options import FORMATS
from neardex.sources.reading import Reading, read
from neardex.sources.records import DocumentTuple, Place, Unread
from neardex.sources.writer import RecordWriter

__all__ = [
    "FORMATS",
    "DocumentTuple",
    "Place",
    "Reading",
    "RecordWriter",
    "Unread",
    "html_text",
    "index_files",
    "is_whole_file",
    "read",
]
