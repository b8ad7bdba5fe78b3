"""Read files, folders and standard input as streams of documents.

Example:
    from neardex.sources import read

    index.add_many(read("feed.csv", text_fields=["body"]))

`read` returns a `Reading`, which lists the input files (`files`), opens and decompresses each one
(`stream`), and passes it to the reader for its format (`formats`). The readers yield records in
chunks (`types`). For `dedup`, a `RecordWriter` writes the kept records back out (`writer`).
"""

from neardex.outputs import index_files
from neardex.sources.files import is_whole_file
from neardex.sources.html import html_text
from neardex.sources.options import FORMATS
from neardex.sources.reader import read
from neardex.sources.reading import Reading
from neardex.sources.types import DocumentTuple, Place, Unread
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
