"""Adding to an index and querying it. Workers sign, and only the client touches the database."""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator

from neardex import validation
from neardex.dask import cluster
from neardex.dask.cluster import Client
from neardex.dask.corpus import ColumnNames, DaskCollection
from neardex.dask.partition import SignConfig
from neardex.dask.sign import sign_on_cluster
from neardex.index import Index
from neardex.ingest.batch import Batch
from neardex.ingest.stream import Documents, Marker, OnError
from neardex.results import Counts, Match
from neardex.search.criteria import Where
from neardex.settings import Settings


def add(
    index: Index,
    documents: DaskCollection | Documents,
    *,
    client: Client | None = None,
    replace: bool = False,
    on_error: OnError | None = None,
    id: str = "id",
    text: str = "text",
    metadata: str | Iterable[str] = (),
) -> Counts:
    """Store documents as `Index.add_many` does, with their signatures computed on a cluster.

    Args:
        index: An open index. Only this process uses it, so the workers need no access to it.
        documents: A Dask dataframe, or a Dask bag or any iterable of `(id, text)` or
            `(id, text, metadata)`.
        client: The `dask.distributed.Client` to use. Defaults to the current one.
        replace: Overwrite the documents that have the same ids.
        on_error: A function to call, on the client, with the error of each bad document, which is
            skipped.
        id: The column of a dataframe that holds the ids, which must be of the index's `id_type`.
        text: The column of a dataframe that holds the texts.
        metadata: The column or columns of a dataframe to store as metadata.

    Returns:
        How many documents were added, unchanged and replaced.

    Raises:
        NeardexError: What `Index.add` would raise for the first bad document, unless `on_error` is
            given. All before it are committed, as the error's `position` and `committed` say.
        InvalidTypeError, InvalidValueError: For a bad argument, a missing column or no client.
        ReadOnlyError: If the index was opened read-only.
        SettingsError: If the index is rebuilt meanwhile with settings that change the signatures,
            and the client does not have the texts to sign them again.
        ClusterError: If the cluster cannot finish the work, or has another version of neardex.
        MissingExtraError: If Dask is not installed.
    """
    settings = _settings_of(index)
    config = SignConfig(settings, for_storage=True, keep_texts=settings.store_text)
    columns = ColumnNames.from_arguments(id, text, metadata)
    signed = sign_on_cluster(
        cluster.resolve_client(client), documents, columns, config, on_error, index.input_history
    )
    with contextlib.closing(signed):
        return index.add_many(signed, replace=replace, on_error=on_error)


def query(
    index: Index,
    documents: DaskCollection | Documents,
    *,
    client: Client | None = None,
    threshold: float | None = None,
    limit: int | None = None,
    where: Where | None = None,
    exact: bool = False,
    on_error: OnError | None = None,
    id: str = "id",
    text: str = "text",
) -> Iterator[tuple[str, list[Match]]]:
    """Search an index for each of many documents, with their signatures computed on a cluster.

    Args:
        index: An open index. Only this process uses it, so the workers need no access to it.
        documents: A Dask dataframe, or a Dask bag or any iterable of `(id, text)` or
            `(id, text, metadata)`. The ids only label the results.
        client: The `dask.distributed.Client` to use. Defaults to the current one.
        threshold: The lowest similarity to return, from 0 to 1. Defaults to the index's.
        limit: Return only this many of the best matches for each document.
        where: A filter on the metadata of the stored documents, such as `{"year": {"gte": 2020}}`.
        exact: Score by the true Jaccard similarity instead of the estimate.
        on_error: A function to call, on the client, with the error of each bad document, which
            gets no result.
        id: The column of a dataframe that holds the ids, which must be strings.
        text: The column of a dataframe that holds the texts.

    Returns:
        An iterator of `(id, matches)` for each document, in order. The matches are those that
        `Index.query` returns for its text. The work is done as the iterator is read.

    Raises:
        InvalidTypeError, InvalidValueError: For a bad argument, a missing column or no client, and
            for the first bad document unless `on_error` is given.
        SettingsError: If `exact` is set and the index stores no texts. Also if the index is rebuilt
            meanwhile with settings that change the signatures, and the client does not have the
            texts to sign them again.
        ClusterError: If the cluster cannot finish the work, or has another version of neardex.
        MissingExtraError: If Dask is not installed.
    """
    config = SignConfig(
        _settings_of(index), keep_texts=validation.boolean("exact", exact), ids_are_labels=True
    )
    columns = ColumnNames.from_arguments(id, text, ())
    signed = sign_on_cluster(cluster.resolve_client(client), documents, columns, config, on_error)
    unanswered_ids: deque[str] = deque()

    def remember_ids() -> Iterator[Batch | Marker]:
        for item in signed:
            if isinstance(item, Batch):
                unanswered_ids.extend(item.ids)
            yield item

    results = index.query_many(
        remember_ids(), threshold=threshold, limit=limit, where=where, exact=exact
    )
    return ((unanswered_ids.popleft(), matches) for matches in results)


def _settings_of(index: object) -> Settings:
    if not isinstance(index, Index):
        raise validation.wrong_type("index", "an open Index", index)
    return index.settings
