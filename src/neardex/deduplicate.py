"""`neardex.dedup`, and what `frames` and Dask share with it: running the job from Python."""

import contextlib
import dataclasses
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack, overload

from neardex import validation
from neardex.boilerplate import passages_to_ignore, sample_input
from neardex.errors import InvalidValueError, NeardexError
from neardex.index import Index
from neardex.ingest.pipeline import thread_count
from neardex.ingest.stream import BatchSource, Documents, OnError
from neardex.jobs.confirm import SparedCounts
from neardex.jobs.decisions import Decisions
from neardex.jobs.dedup import CACHE_BYTES, DedupJob
from neardex.jobs.reference import IndexReference, RecordsReference
from neardex.jobs.stretches import Stretch, open_stretches
from neardex.keep import KeepRule
from neardex.ops.write import signature_length
from neardex.results import IdT, Verdict
from neardex.search.criteria import Criteria, Measure
from neardex.settings import BAND_SETTINGS, Options, Settings, check_options, require_settings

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
    ignore_common: bool | None = ...,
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
    ignore_common: bool | None = ...,
    on_error: OnError | None = ...,
    **options: Unpack[DedupOptions],
) -> Iterator[Verdict[IdT]]: ...
def dedup(
    documents: Documents[Any] | Iterable[str],
    *,
    keep: str = "first",
    against: Index[Any] | Documents[Any] | Iterable[str] | None = None,
    against_only: bool = False,
    ignore_common: bool | None = None,
    measure: Measure = "jaccard",
    exact: bool = False,
    on_error: OnError | None = None,
    cache_bytes: int = CACHE_BYTES,
    threads: int | None = None,
    **settings: Unpack[Options],
) -> Iterator[Verdict[Any]]:
    """Keep one of each set of near-duplicates, and say what became of each document.

    Documents that are different fillings of one template, such as questions after one prompt, are
    kept although they match, and a warning says so.

    The signatures of the kept documents, and the texts of those that match, go into temporary files
    that disappear when the iterator does, however the process ends. For `exact` or containment, the
    other texts go there too.

    Args:
        documents: An iterable of `(id, text)` or `(id, text, metadata)`, in which ids may repeat.
            Or an iterable of strings, whose ids are then their positions. Among those, None or NaN
            counts as an empty text. A list is decided as a whole. Of an iterator, about 20,000
            documents are read before their verdicts are given, or fewer up to a `FLUSH`.
        keep: Which copy to keep: `"first"`, `"last"`, `"longest"`, or the one with the highest or
            lowest value of a metadata key, as in `"max:updated"` or `"min:price"`. With any but
            the first, the whole input is copied to a temporary file before a verdict is given.
        against: An `Index`, whose settings then apply, or other documents. A document that matches
            one of these is dropped too. They are only read.
        against_only: Drop only what matches `against`, and keep the documents' own duplicates.
        ignore_common: True finds the text that many documents share, such as a prompt or a footer,
            and compares them without it. False counts it like any other text, and drops the
            fillings of a template too.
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
        InvalidTypeError, InvalidValueError: For a bad argument or an empty `against`, and for the
            first bad document unless `on_error` is given.
        SettingsError: If a setting other than the threshold differs from that of `against`.
    """
    decided = decide_stretches(
        documents, keep=keep, against=against, against_only=against_only,
        ignore_common=ignore_common, measure=measure, exact=exact, on_error=on_error,
        cache_bytes=cache_bytes, threads=threads, **settings,
    )  # fmt: skip
    return (verdict for decisions in decided for verdict in decisions.verdicts())


def decide_stretches(
    documents: Any,
    *,
    keep: str = "first",
    against: Any = None,
    against_only: bool = False,
    ignore_common: bool | None = None,
    measure: Measure = "jaccard",
    exact: bool = False,
    on_error: OnError | None = None,
    cache_bytes: int = CACHE_BYTES,
    threads: int | None = None,
    field_option: str = "`text_fields`",
    find_duplicates: Any = None,
    **settings: Any,
) -> Iterator[Decisions]:
    """Check the arguments of `dedup` now, and return an iterator that runs the job.

    `field_option` is what a warning calls the argument that names the text fields.
    `find_duplicates` is that of `DedupJob`.
    """
    chosen = settings_for({**settings, "against": against})
    if validation.boolean("against_only", against_only) and against is None:
        raise InvalidValueError("against_only needs against.")
    if isinstance(against, str | os.PathLike):
        raise validation.wrong_type("against", "an open Index, or documents", against)
    job = DedupJob(
        settings=chosen,
        criteria=Criteria.from_arguments(chosen.threshold, None, None, exact, measure),
        rule=KeepRule.parse(keep),
        against_only=against_only,
        keeps_templates=ignore_common is None or validation.boolean("ignore_common", ignore_common),
        on_error=on_error,
        resources={
            "cache_bytes": validation.integer("cache_bytes", cache_bytes, 0),
            "threads": thread_count(threads),
        },
        find_duplicates=find_duplicates,
    )
    if isinstance(against, Index):
        job.criteria.cutoff(against.settings)
    return _run(job, job.stretches(documents), against, bool(ignore_common), field_option)


def _run(
    job: DedupJob, stretches: Iterator[Stretch], against: Any, learns: bool, field_option: str
) -> Iterator[Decisions]:
    with contextlib.ExitStack() as stack:
        if against is not None:
            job.reference = stack.enter_context(contextlib.closing(_open_reference(job, against)))
        if learns and (first := next(stretches, None)):
            stretches = itertools.chain([first], stretches)
            sample = sample_input(record.text for record in first.records())
            passages = passages_to_ignore(sample, job.settings)
            unquoted = job.reference.unquoted(passages) if job.reference else passages
            job.settings = job.settings.ignoring(unquoted)
        stack.enter_context(job)
        # An input may never end, so the first warning does not wait for the last stretch.
        spared, warned_count = job.summary.spared, 0
        for stretch in stretches:
            decisions = job.decide(stretch)
            warned_count = warned_count or warn_of_spared(spared, field_option)
            yield decisions
        if spared.reasons.total() > warned_count:
            warn_of_spared(spared, field_option)


def warn_of_spared(spared: SparedCounts, field_option: str) -> int:
    """Warn of any records that were kept although they matched, and return their number."""
    for message in spared.describe(field_option, "ignore_common=True", "ignore_common=False"):
        warnings.warn(message, stacklevel=4)
    return spared.reasons.total()


def _open_reference(job: DedupJob, against: Any) -> IndexReference:
    if isinstance(against, Index):
        return IndexReference(against)
    settings, length = job.settings, signature_length(job.settings, job.criteria)
    if isinstance(against, BatchSource):  # Its ids are only reported, so they may be of any type.
        settings = dataclasses.replace(settings, id_type="str")
    try:
        stretches = open_stretches(against, settings, length, None, may_cut=False)
        return RecordsReference(stretches, settings, learns=job.keeps_templates)
    except NeardexError as error:  # Its position would be taken for one in the input.
        raise error if error.position is None else type(error)(f"In against: {error}") from None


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
