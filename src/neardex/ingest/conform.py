"""Holding batches to what an index with typed ids or with partitions requires of a document."""

import dataclasses
from collections.abc import Iterator

from neardex import ids, metadata
from neardex.errors import InvalidValueError, NeardexError
from neardex.ingest.batch import Batch, naming_document
from neardex.ingest.stream import OnError, report_error
from neardex.settings import Settings


def conform(
    batches: Iterator[Batch], settings: Settings, on_error: OnError | None
) -> Iterator[Batch]:
    """Parse the ids that a file reader gave as text, and check that each document has a partition.

    A bad document goes to `on_error`. Without one, the documents before it are yielded first.
    """
    id_type, key = ids.ID_TYPES[settings.id_type], settings.partition_by
    for batch in batches:
        typed_ids, good_rows, failure = list(batch.ids), [], None
        for row, id in enumerate(batch.ids):
            try:
                if type(id) is str and id_type is not ids.STR:
                    typed_ids[row] = _parse_id(id_type, id)
                if key is not None:
                    metadata.partition_of(key, batch.metadata[row])
                good_rows.append(row)
            except NeardexError as error:
                refusal = naming_document(error, id)
                refusal.position = batch.positions[row]
                try:
                    report_error(refusal, on_error)
                except BaseException as raised:
                    failure = raised
                    break
        checked = dataclasses.replace(batch, ids=typed_ids).take(good_rows)
        checked.flush = batch.flush
        yield checked
        if failure:
            raise failure


def _parse_id(id_type: ids.IdType, text: str) -> ids.Id:
    try:
        return id_type.parse(text)
    except InvalidValueError as error:  # The reader may have made the id up, for lack of one.
        raise InvalidValueError(
            f"{error} Every record needs an id of that type. Name its field with --id-field."
        ) from None
