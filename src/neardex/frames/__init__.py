"""Near-duplicates in tables: pandas and polars DataFrames, Arrow tables and Hugging Face datasets.

`table.py` hides the differences between those, and `source.py` turns a table's rows into batches.
`functions.py` hands those batches to `neardex.dedup`, or to a temporary `Index`.
"""

from neardex.errors import MissingExtraError

try:
    from neardex.frames.functions import drop_duplicates, duplicates, join
    from neardex.frames.source import documents
except ModuleNotFoundError as error:
    raise MissingExtraError.naming("neardex.frames", "frames") from error

__all__ = ["documents", "drop_duplicates", "duplicates", "join"]
