"""`neardex.dedup`: deduplicating a corpus through a temporary index."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack, overload

from neardex import validation
from neardex.errors import InvalidValueError
from neardex.index import Index, as_reference
from neardex.ingest.collect import collect_documents_or_texts
from neardex.ingest.pipeline import thread_count
from neardex.ingest.stream import Documents, OnError
from neardex.keep import KeepRule
from neardex.ops.dedup import Deduplicator, deduplicate_stream, temporary_options
from neardex.ops.write import BulkWrite, signature_length
from neardex.results import IdT, Verdict
from neardex.search.criteria import Criteria, Measure
from neardex.settings import BAND_SETTINGS, Options, Settings, check_options, require_settings
from neardex.store.session import Session

CACHE_BYTES = 400 * 2**20

# These describe how documents are stored, and so need not agree with an index given as `against`.
_STORAGE_SETTINGS = ("id_type", "indexed", "store_text", "passages")


class DedupOptions(Options, total=False):
    """The keywords of `dedup` that say how to compare, for type checkers."""

    measure: Measure
    exact: bool
    cache_bytes: int
    threads: int | None


@overload
def dedup(
    documents: Iterable[str],
    *,
    keep: str = ...,
    against: Index[Any] | Documents[Any] | Iterable[str] | None = ...,
    against_only: bool = ...,
    on_error: OnError | None = ...,
    **options: Unpack[DedupOptions],
) -> Iterator[Verdict[int]]: ...
@overload
def dedup(
    documents: Documents[IdT],
    *,
    keep: str = ...,
    against: Index[Any] | Documents[Any] | Iterable[str] | None = ...,
    against_only: bool = ...,
    on_error: OnError | None = ...,
    **options: Unpack[DedupOptions],
) -> Iterator[Verdict[IdT]]: ...
def dedup(
    documents: Documents[Any] | Iterable[str],
    *,
    keep: str = "first",
    against: Index[Any] | Documents[Any] | Iterable[str] | None = None,
    against_only: bool = False,
    measure: Measure = "jaccard",
    exact: bool = False,
    on_error: OnError | None = None,
    cache_bytes: int = CACHE_BYTES,
    threads: int | None = None,
    **settings: Unpack[Options],
) -> Iterator[Verdict[Any]]:
    """Keep one of each set of near-duplicates, and say what became of each document.

    The signatures of the kept documents go into a temporary file, which disappears when the
    iterator does, however the process ends. For `exact` or containment, their texts go there too.

    Args:
        documents: An iterable of `(id, text)` or `(id, text, metadata)`, in which ids may repeat.
            Or an iterable of strings, whose ids are then their positions. Among those, None or NaN
            counts as an empty text.
        keep: Which copy to keep: `"first"`, `"last"`, `"longest"`, or the one with the highest or
            lowest value of a metadata key, as in `"max:updated"` or `"min:price"`. With any but
            the first, the whole input is copied to a temporary file before a verdict is given.
        against: An `Index`, whose settings then apply, or other documents. A document that matches
            one of these is dropped too. They are only read.
        against_only: Drop only what matches `against`, and keep the documents' own duplicates.
        measure: `"jaccard"` compares the texts as wholes. `"containment"` scores the share of the
            shorter text that lies in shared passages.
        exact: Decide by the true similarity instead of the estimate.
        on_error: A function to call with the error of each bad document, which gets no verdict.
        cache_bytes: The most memory to use for caching band keys.
        threads: The number of threads. Defaults to the number of cores, up to 4.
        **settings: Settings as for `Index`, such as `threshold=0.8`.

    Returns:
        An iterator of verdicts, in order. A dropped document names its best match in `against`,
        or else the kept match that `keep` prefers.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, and for the first bad document
            unless `on_error` is given.
        SettingsError: If a setting other than the threshold differs from that of `against`.
    """
    return dedup_verdicts(
        documents, keep=keep, against=against, against_only=against_only, measure=measure,
        exact=exact, on_error=on_error, cache_bytes=cache_bytes, threads=threads, **settings,
    )  # fmt: skip


def dedup_verdicts(
    documents: Any,
    *,
    report_kept: bool = True,
    keep: str = "first",
    against: Any = None,
    against_only: bool = False,
    measure: Measure = "jaccard",
    exact: bool = False,
    on_error: OnError | None = None,
    cache_bytes: int = CACHE_BYTES,
    threads: int | None = None,
    **settings: Any,
) -> Iterator[Verdict[Any]]:
    """Do the work of `dedup`. Without `report_kept`, only dropped documents get a verdict."""
    rule, chosen = KeepRule.parse(keep), settings_for({**settings, "against": against})
    if validation.boolean("against_only", against_only) and against is None:
        raise InvalidValueError("against_only needs against.")
    criteria = Criteria.from_arguments(chosen.threshold, None, None, exact, measure)
    cache_bytes, threads = validation.integer("cache_bytes", cache_bytes, 0), thread_count(threads)
    reference = as_reference(against, chosen, criteria)
    length = signature_length(chosen, criteria)
    batches = collect_documents_or_texts(documents, on_error, chosen, length)

    def verdicts() -> Iterator[Verdict[Any]]:
        session = Session.temporary(temporary_options(chosen, criteria), cache_bytes)
        with contextlib.closing(session):
            policy = Deduplicator(criteria=criteria._replace(earliest_first=True), ids_are_new=True)
            policy.report_kept, policy.against_only = report_kept, against_only
            bulk_write = BulkWrite(session, policy, None, threads)
            yield from deduplicate_stream(bulk_write, batches, rule, reference)

    return verdicts()


def settings_for(keywords: Mapping[str, Any]) -> Settings:
    """Return the settings that `dedup` uses if it is given these keywords."""
    others = ("against", "against_only", "measure", "exact", "cache_bytes", "threads")
    options = check_options({key: value for key, value in keywords.items() if key not in others})
    if isinstance(against := keywords.get("against"), Index):
        options = _inherit_settings(against, options)
    return Settings.from_options(options)


def _inherit_settings(index: Index[Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings for comparing texts as an index does, at any threshold in `options`."""
    stored, own = index.settings, (*_STORAGE_SETTINGS, *BAND_SETTINGS)
    require_settings(
        stored,
        {name: value for name, value in options.items() if name not in own},
        "The index given as against",
        "you asked for",
        "Leave the setting out to use the stored one.",
    )
    not_inherited = own if options.keys() & BAND_SETTINGS else _STORAGE_SETTINGS
    inherited = {key: value for key, value in stored.as_dict().items() if key not in not_inherited}
    return inherited | dict(options)
