"""Files, folders and standard input, read as streams of documents.

from neardex.sources import read

index.add_many(read("feed.csv", text_fields=["body"]))
"""

from neardex.sources.batch import Document, Place, Unread
from neardex.sources.files import index_files, is_whole_file
from neardex.sources.kept import KeptWriter
from neardex.sources.options import FORMATS
from neardex.sources.reader import read
from neardex.sources.reading import Reading

__all__ = [
    "FORMATS",
    "Document",
    "KeptWriter",
    "Place",
    "Reading",
    "Unread",
    "index_files",
    "is_whole_file",
    "read",
]
