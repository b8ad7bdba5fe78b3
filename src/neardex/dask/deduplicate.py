"""Deduplicating a corpus that may be too large for any one process, by the rules of the job.

`dedup_stream` runs the job on the client, and has the cluster take the step that decides by the
signatures. `dedup` leaves the records on the workers, and so has them confirm the drops too.
"""

import contextlib
import functools
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple, Unpack

import dask.bag
import distributed
import numpy as np
import pandas as pd
from distributed import Client

from neardex import metadata as metadata_json
from neardex import validation
from neardex.boilerplate.find import passages_to_ignore
from neardex.boilerplate.sample import sample_texts
from neardex.dask import cluster
from neardex.dask.cluster import for_each
from neardex.dask.compare import ClusterComparison, Edges, SignedCorpus, find_matches, sign_corpus
from neardex.dask.corpus import Corpus, DaskCollection, WorkerSigner, in_chunks
from neardex.deduplicate import decide_stretches, warn_of_spared
from neardex.ingest.batch import Batch
from neardex.ingest.disk_list import DiskList
from neardex.ingest.stream import Documents, OnError
from neardex.jobs.confirm import TEMPLATE, Confirmer, Original, SparedCounts
from neardex.jobs.dedup import as_copy
from neardex.results import Match, Outcome, Verdict
from neardex.settings import Options, Settings
from neardex.text import encoding
from neardex.text.encoding import Text

CHUNK_BYTES = 2**24
_MAX_ATTEMPTS = 6
# This gives the scheduler time to tell the client about everything that a dead worker held.
_RETRY_DELAY_SECONDS = 0.5


class Deduplicated(NamedTuple):
    """The result of `neardex.dask.dedup`. A bad record is in neither collection.

    Attributes:
        kept: The kept records, unchanged and in order. This is a Dask bag if the input was a bag,
            and otherwise a Dask dataframe with all the input's columns.
        dropped: A Dask bag with a `Verdict` for each dropped record, which names the earliest kept
            record that it matches.
    """

    kept: DaskCollection
    dropped: dask.bag.Bag


def dedup(
    documents: DaskCollection,
    *,
    client: Client | None = None,
    exact: bool = False,
    ignore_common: bool | None = None,
    on_error: OnError | None = None,
    id: str = "id",
    text: str | Sequence[str] = "text",
    metadata: str | Iterable[str] = (),
    **settings: Unpack[Options],
) -> Deduplicated:
    """Keep the first of each set of near-duplicates in a Dask bag or dataframe.

    The same records are kept as by `neardex.dedup` or `frames.drop_duplicates`, with the same
    warning for those that are kept although they match. The comparing is done when this returns.

    Args:
        documents: A Dask dataframe, or a Dask bag of `(id, text)` or `(id, text, metadata)`. It is
            read again to confirm the drops and to compute `kept`, and must not change meanwhile.
        client: The `dask.distributed.Client` to use. Defaults to the current one.
        exact: Decide by the true Jaccard similarity instead of the estimate.
        ignore_common: True finds the text that many documents share, such as a prompt or a footer,
            and compares them without it. False counts it like any other text, and drops the
            fillings of a template too.
        on_error: A function to call, on the client, with the error of each bad record, which is
            neither kept nor listed as dropped.
        id: The column of a dataframe that holds the ids, which must be of the `id_type`.
        text: The column of a dataframe that holds the texts, or several columns to join.
        metadata: The column or columns of a dataframe to give as the metadata of each match.
        **settings: Settings as for `Index`, such as `threshold=0.8`, but not `partition_by`.

    Returns:
        The kept records and the verdicts of the dropped ones, as two Dask collections.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, a missing column or no client, and
            for the first bad record unless `on_error` is given.
        ClusterError: If the cluster cannot finish the work, or has another version of neardex.
    """
    keeps_templates = ignore_common is None or validation.boolean("ignore_common", ignore_common)
    chosen = Settings.from_options(settings)
    comparison, client = ClusterComparison(chosen, exact), cluster.resolve_client(client)
    corpus = Corpus(documents, id, text, metadata)
    with cluster.translate_errors(client):
        if ignore_common:
            sample = _sample_corpus(client, corpus, comparison.signer)
            comparison = ClusterComparison(
                chosen.ignoring(passages_to_ignore(sample, chosen)), exact
            )
        signed = sign_corpus(client, corpus, comparison, on_error)
        matches = find_matches(client, signed, comparison)
        signed.partitions.clear()  # The workers can now let go of the signatures.
        return _confirm(client, corpus, signed, matches, comparison.signer, keeps_templates)


def _sample_corpus(client: Client, corpus: Corpus, signer: WorkerSigner) -> list[Text]:
    """Sample the partitions' samples, which gives the sample of the whole input."""
    samples = client.compute(corpus.map_batches(_sample_batches, signer, stops_at_error=False))
    return sample_texts(chain.from_iterable(future.result().value for future in samples))


def _sample_batches(batches: Iterable[Batch]) -> list[Text]:
    return sample_texts(encoding.decode(text) for batch in batches for text in batch.texts)


def _confirm(
    client: Client,
    corpus: Corpus,
    signed: SignedCorpus,
    matches: Edges,
    signer: WorkerSigner,
    keeps_templates: bool,
) -> Deduplicated:
    """Bring each kept record together with those that matched it, and confirm their drops."""
    # A family goes by the position of its first duplicate, which is the job's order of families.
    members = pd.DataFrame(matches).rename(columns={"later": "position"})
    members["family"] = members.groupby("earlier")["position"].transform("min")
    originals = members.drop_duplicates("family")
    wanted = pd.concat([originals.assign(position=originals["earlier"]), members])
    wanted = wanted[["family", "position", "similarity"]].sort_values("position")
    # Every thread gets a group of families, with about as many records as a partition at most.
    share = len(members) // cluster.total_threads(client)
    step = min(share, signed.starts[-1] // len(corpus.partitions)) + 1
    boundaries = [0, *np.sort(members["family"])[step::step], signed.starts[-1]]
    records = corpus.read_again(wanted, signed.starts, signer)
    groups = cluster.shuffle(records, [*wanted.columns, "record"], boundaries)
    results = client.compute(
        for_each(_confirm_families, groups, signer=signer, keeps_templates=keeps_templates)
    )
    verdicts = for_each(attrgetter("verdicts"), results)
    verdicts = cluster.shuffle(verdicts, ["position", "verdict"], signed.starts)
    dropped = cluster.start_bag(client, for_each(_list_verdicts, verdicts))

    summaries = client.gather(client.compute(for_each(_Confirmed._replace, results, verdicts=None)))
    reason_by_position = {key: value for each in summaries for key, value in each.spared.items()}
    shared_text = max(summaries, key=attrgetter("most_fillings")).shared_text
    warn_of_spared(SparedCounts(Counter(reason_by_position.values()), shared_text), "`text`")
    left_out = np.concatenate([matches["later"], np.array(signed.bad_positions, np.int64)])
    kept = corpus.without(np.setdiff1d(left_out, list(reason_by_position)), signed.starts)
    return Deduplicated(kept, dropped)


class _Confirmed(NamedTuple):
    """What became of the members of some families."""

    verdicts: pd.DataFrame
    spared: dict[int, str]
    """The position of each member that is kept after all, and the reason."""
    most_fillings: int
    shared_text: Text
    """The text of the template that has the most fillings."""


def _confirm_families(
    group: pd.DataFrame, signer: WorkerSigner, keeps_templates: bool
) -> _Confirmed:
    verdicts, spared, most_fillings = {}, {}, 0
    rows = group.sort_values(["family", "position"]).itertuples()
    with contextlib.closing(Confirmer(signer.settings, "jaccard", keeps_templates)) as confirmer:
        for family, (original, *others) in groupby(rows, attrgetter("family")):
            kept, members, fillings = original.record, [], 0
            for other in others:
                position, id, text, *_ = record = other.record
                match = Match(kept.id, other.similarity, kept.metadata, text == kept.text)
                verdicts[position] = Verdict(position, id, Outcome.DROPPED, match)
                members.append((record, match))
            for record, reason, copy in confirmer.confirm(family, Original(kept), members):
                verdict = verdicts.pop(record.position)
                fillings += reason == TEMPLATE
                if copy:
                    verdicts[record.position] = verdict._replace(match=as_copy(record, copy).match)
                else:
                    spared[record.position] = reason
            most_fillings = max(most_fillings, fillings)
    frame = cluster.as_frame(list(verdicts.items()), ["position", "verdict"])
    return _Confirmed(frame, spared, most_fillings, confirmer.shared_text)


def _list_verdicts(verdicts: pd.DataFrame) -> list[Verdict[Any]]:
    return list(verdicts.sort_values("position")["verdict"])


def dedup_stream(
    documents: Documents,
    *,
    client: Client | None = None,
    exact: bool = False,
    ignore_common: bool | None = None,
    on_error: OnError | None = None,
    **settings: Unpack[Options],
) -> Iterator[Verdict]:
    """Keep the first of each set of near-duplicates in any iterable, comparing on a cluster.

    The whole input is read before the first verdict is given. A copy of it is kept in a temporary
    file on the client, so that the work survives the loss of a worker.

    Args:
        documents: An iterable of `(id, text)` or `(id, text, metadata)`. Ids may repeat.
        client: The `dask.distributed.Client` to use. Defaults to the current one.
        exact: Decide by the true Jaccard similarity instead of the estimate.
        ignore_common: True finds the text that many documents share, such as a prompt or a footer,
            and compares them without it. False counts it like any other text, and drops the
            fillings of a template too.
        on_error: A function to call with the error of each bad document, which gets no verdict.
        **settings: Settings as for `Index`, such as `threshold=0.8`, but not `partition_by`.

    Returns:
        An iterator of the verdicts that `neardex.dedup` would give, in order. A dropped document
        names its earliest kept match.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument or no client. Also for the first bad
            document, unless `on_error` is given.
        ClusterError: If the cluster cannot finish the work, or has another version of neardex.
    """
    ClusterComparison(
        Settings.from_options(settings), exact
    )  # This refuses what a cluster cannot do.
    decide = functools.partial(find_duplicates, cluster.resolve_client(client), exact)
    decided = decide_stretches(
        documents, exact=exact, ignore_common=ignore_common, on_error=on_error,
        find_duplicates=decide, **settings,
    )  # fmt: skip
    return (verdict for decisions in decided for verdict in decisions.verdicts())


def find_duplicates(
    client: Client, exact: bool, batches: Iterator[Batch], settings: Settings
) -> Iterator[Verdict[Any]]:
    """Decide by the signatures on a cluster, as the `find_duplicates` of a `DedupJob`.

    Dask cannot compute the batches again when a worker dies, so they are saved on the client.
    Putting them inside the tasks would also protect them, but the scheduler would then hold the
    whole input in its memory.
    """
    with contextlib.closing(DiskList[Batch]()) as chunks:
        chunks.extend(filter(None, in_chunks(batches, CHUNK_BYTES, ends_at_flush=False)))
        if not len(chunks):
            return
        with cluster.translate_errors(client):
            matches = _match_chunks(client, chunks, ClusterComparison(settings, exact))
        originals: dict[int, tuple[Any, str, int]] = {}
        for chunk in chunks:
            positions, digests = np.array(chunk.positions), encoding.digests(chunk.texts)
            for row in np.flatnonzero(np.isin(positions, matches["earlier"])).tolist():
                originals[chunk.positions[row]] = chunk.ids[row], chunk.metadata[row], digests[row]
            own = matches[slice(*matches["later"].searchsorted([positions[0], positions[-1] + 1]))]
            rows = positions.searchsorted(own["later"]).tolist()
            for row, (position, earlier, similarity) in zip(rows, own.tolist(), strict=True):
                id, fields, digest = originals[earlier]
                match = Match(id, similarity, metadata_json.decode(fields), digest == digests[row])
                yield Verdict(position, chunk.ids[row], Outcome.DROPPED, match)


def _match_chunks(client: Client, chunks: DiskList[Batch], comparison: ClusterComparison) -> Edges:
    """Send each chunk to a worker and compare them all, starting again if a worker is lost."""
    for _ in range(_MAX_ATTEMPTS - 1):
        # Dask cancels every task that depends on a lost chunk. Sending to a dead worker fails.
        with contextlib.suppress(CancelledError, OSError):
            return find_matches(client, _send_chunks(client, chunks, comparison), comparison)
        time.sleep(_RETRY_DELAY_SECONDS)
    return find_matches(client, _send_chunks(client, chunks, comparison), comparison)


def _send_chunks(
    client: Client, chunks: DiskList[Batch], comparison: ClusterComparison
) -> SignedCorpus:
    signed, max_pending = SignedCorpus([], [0], []), 2 * cluster.total_threads(client)
    for chunk in chunks:
        if len(signed.partitions) >= max_pending:
            distributed.wait(signed.partitions[-max_pending])
        client.wait_for_workers(1)
        packed = chunk.replace(texts=encoding.pack(chunk.texts), metadata=())
        sent = client.scatter([packed], hash=False)
        signed.partitions.append(client.submit(comparison.sign, sent, pure=False))
        signed.starts.append(chunk.positions[-1] + 1)
    return signed
