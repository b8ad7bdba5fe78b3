"""Labelling the documents of a run that has no index, so that a match can be traced to one."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from neardex import FLUSH, Settings, metadata
from neardex.cli.excerpts import EXCERPT_SOURCE_LENGTH, excerpt, ignored_passages, printable
from neardex.cli.verdicts import POSITION_KEY, TEXT_KEY
from neardex.ingest.batch import Batch
from neardex.signature import Signature
from neardex.sources import Reading
from neardex.text.encoding import decode_start


def label_documents(
    reading: Reading, settings: Settings, with_excerpts: bool, field: str | None = None
) -> Iterator[Any]:
    """Yield the documents of a run that has no index, with metadata that `VerdictLog` needs.

    Ids may repeat in such a run. The metadata comes back with each match, and says which document
    was matched. Of a record's own fields, only its partition and `field` are kept.
    """
    keys, ignored = list(filter(None, [settings.partition_by, field])), ignored_passages(settings)
    start_length = max(map(len, ignored), default=0) + EXCERPT_SOURCE_LENGTH + 1

    def needed(fields: Mapping[str, Any] | None) -> dict[str, Any]:
        return {key: (fields or {}).get(key) for key in keys}

    count = 0
    for item in reading.batches():
        if isinstance(item, Batch):
            count = item.positions[-1] + 1
            if keys:
                # The values have been checked once, so `metadata.encode` would only repeat that.
                labels = (
                    {POSITION_KEY: position, **needed(metadata.decode(fields))}
                    for position, fields in zip(item.positions, item.metadata, strict=True)
                )
                item.metadata = (
                    msgspec.json.Encoder().encode_lines(labels).decode().split("\n")[:-1]
                )
            else:
                item.metadata = [f'{{"{POSITION_KEY}":{position}}}' for position in item.positions]
            if with_excerpts:
                starts = (decode_start(text, start_length) for text in item.texts)
                item.metadata = [
                    f'{label[:-1]},"{TEXT_KEY}":{json.dumps(printable(excerpt(start, ignored)))}}}'
                    for label, start in zip(item.metadata, starts, strict=True)
                ]
            yield item
        elif item is FLUSH:
            yield item
        else:
            assert not isinstance(item[1], Signature)  # Files hold only texts.
            label = {POSITION_KEY: count, TEXT_KEY: printable(excerpt(item[1], ignored))}
            yield item[0], item[1], label | needed(item[2] if len(item) == 3 else None)
            count += 1
