"""Adding to an index and querying it. Workers sign, and only the client touches the database."""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator

from neardex import validation
from neardex.dask import cluster, signing
from neardex.dask.cluster import Client
from neardex.dask.corpus import Collection, Columns
from neardex.dask.sheets import Recipe
from neardex.index import Index
from neardex.ingest.collect import Documents, OnError
from neardex.ingest.pipeline import Signed
from neardex.ops import add as adding
from neardex.results import Counts, Match
from neardex.search import query as querying
from neardex.search.filters import Where
from neardex.store.store import Store


def add(
    index: Index,
    documents: Collection | Documents,
    *,
    client: Client | None = None,
    replace: bool = False,
    on_error: OnError | None = None,
    id: str = "id",
    text: str = "text",
    metadata: str | Iterable[str] = (),
) -> Counts:
    """`index.add_many`, from a bag, a dataframe or any iterable.

    `id`, `text` and `metadata` name a dataframe's columns.
    """
    store, replace = _store_of(index), validation.boolean("replace", replace)
    store.require_writable()
    settings = index.settings
    recipe = Recipe(settings, fingerprints=True, texts=settings.store_text)
    columns = Columns.of(id, text, metadata)
    groups = signing.signed(cluster.chosen(client), documents, columns, recipe, on_error)
    with contextlib.closing(groups):
        return adding.add_stream(store, groups, replace, on_error)


def query(
    index: Index,
    documents: Collection | Documents,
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
    """Each document's id, with what `index.query` returns for its text, in order."""
    store, criteria = _store_of(index), index._criteria(threshold, limit, where, exact)
    recipe = Recipe(index.settings, texts=criteria.exact)
    columns = Columns.of(id, text, ())
    groups = signing.signed(cluster.chosen(client), documents, columns, recipe, on_error)
    ids: deque[str] = deque()

    def noting_ids() -> Iterator[Signed]:
        for signed in groups:
            ids.extend(signed.batch.ids)
            yield signed

    return ((ids.popleft(), found) for found in querying.by_texts(store, noting_ids(), criteria))


def _store_of(index: object) -> Store:
    if not isinstance(index, Index):
        raise validation.wrong_type("index", "an open Index", index)
    return index._store
