"""Python's CSV parser, with a field size limit that belongs to neardex alone.

The parser refuses a field of more than 131,072 characters unless `csv.field_size_limit` is raised,
and that would affect every other user of `csv` in the process. The limit is stored in the `_csv`
extension module, and each instance of that module has its own, so neardex loads a second instance.
"""

import importlib.util
from types import ModuleType

from neardex.sources.text import MAX_RECORD_BYTES


def _load_private_csv_module() -> ModuleType:
    spec = importlib.util.find_spec("_csv")
    if spec is None or spec.loader is None:
        raise ImportError("This Python was built without the _csv module.")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2 * MAX_RECORD_BYTES)
    return module


_private_csv = _load_private_csv_module()

csv_reader = _private_csv.reader
"""Works like `csv.reader`, but accepts fields as large as the largest record."""

CsvError: type[Exception] = _private_csv.Error
"""What `csv_reader` raises. It is a different class from `csv.Error`."""
