"""A persistent near-duplicate index for text."""

import importlib
from typing import TYPE_CHECKING

from neardex.errors import (
    ConnectionLostError,
    DamagedIndexError,
    DiskFullError,
    DuplicateIdError,
    ForkError,
    IndexNotFoundError,
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    LockTimeoutError,
    MissingExtraError,
    NeardexError,
    NotAnIndexError,
    ReadOnlyError,
    SettingsError,
    SourceError,
    StorageError,
    TransactionConflictError,
    UnknownIdError,
)

__version__ = "0.3.0"
__all__ = [
    "FLUSH",
    "Assignment",
    "Banding",
    "CheckReport",
    "Comparison",
    "ConnectionLostError",
    "Counts",
    "DamagedIndexError",
    "DiskFullError",
    "Document",
    "DuplicateIdError",
    "ForkError",
    "Index",
    "IndexNotFoundError",
    "Info",
    "InvalidTypeError",
    "InvalidValueError",
    "LimitError",
    "LockTimeoutError",
    "Match",
    "MissingExtraError",
    "NeardexError",
    "NotAnIndexError",
    "Outcome",
    "Pair",
    "Passage",
    "PassageMatch",
    "PassageMatches",
    "ReadOnlyError",
    "Settings",
    "SettingsError",
    "Signature",
    "SourceError",
    "StorageError",
    "TransactionConflictError",
    "UnknownIdError",
    "Verdict",
    "compare",
    "dedup",
    "estimate_jaccard",
    "find_boilerplate",
    "include_name",
    "jaccard",
    "jaccard_distance",
    "minhash_signature",
    "restore",
    "shingles",
    "tokenize",
    "warm_up",
]

if TYPE_CHECKING:
    from neardex.boilerplate import find_boilerplate
    from neardex.deduplicate import dedup
    from neardex.functions import (
        compare,
        estimate_jaccard,
        jaccard,
        jaccard_distance,
        minhash_signature,
        shingles,
        tokenize,
        warm_up,
    )
    from neardex.index import Index
    from neardex.ingest.stream import FLUSH
    from neardex.ops.backup import restore
    from neardex.ops.stored import Info
    from neardex.results import (
        Assignment,
        CheckReport,
        Comparison,
        Counts,
        Document,
        Match,
        Outcome,
        Pair,
        Passage,
        PassageMatch,
        PassageMatches,
        Verdict,
    )
    from neardex.settings import Banding, Settings
    from neardex.store.schema import include_name
    from neardex.text.encoding import Signature
else:
    # A public name is imported on first use, from the first of these modules that has it. That way
    # `neardex --help` loads neither numpy nor SQLAlchemy.
    _MODULES = (
        "results",
        "ingest.stream",
        "settings",
        "text.encoding",
        "functions",
        "boilerplate",
        "index",
        "deduplicate",
        "ops.backup",
        "store.schema",
    )

    def __getattr__(name: str) -> object:
        if name == "frames":
            return importlib.import_module("neardex.frames")
        for module in _MODULES if name in __all__ else ():
            names = vars(importlib.import_module(f"neardex.{module}"))
            if name in names:
                globals()[name] = names[name]
                return names[name]
        raise AttributeError(f"module 'neardex' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
