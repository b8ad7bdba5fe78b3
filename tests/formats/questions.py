"""What a sample index is asked."""

import json
from pathlib import Path


def answers(index):
    documents = list(index.documents())
    key = index.settings.partition_by
    queries = [(each.text, {key: each.metadata[key]} if key else {}) for each in documents]

    def matches(where=None, **options):
        return [
            [m.id, m.similarity, m.identical]
            for text, partition in queries
            for m in index.query(text, where=partition | (where or {}), **options)
        ]

    found = {
        "documents": [
            [each.id, each.text, each.metadata, each.added_at.isoformat(), sum(each.signature)]
            for each in documents
        ],
        "matches": matches(),
        "exact matches": matches(exact=True, threshold=0.3, where={"even": True}),
        "pairs": [[pair.a, pair.b, pair.similarity] for pair in index.pairs()],
        "clusters": list(index.clusters(threshold=0.4)),
        "passages": [
            [m.id, m.coverage, m.spans, m.source_spans]
            for text, partition in queries
            for m in index.find_passages(text, where=partition)
        ],
    }
    if index.settings.has_groups:  # The first format has none of these.
        groups = dict.fromkeys(each.group for each in documents if each.group is not None)
        found["groups"] = [[group, index.members(group)] for group in groups]
        found["selected"] = [
            [each.id for each in index.documents(where={name: document.metadata.get(name)})]
            for document in documents[:4]
            for name in index.settings.indexed_keys
        ]
    return json.loads(json.dumps(found))


def recorded_answers(revision):
    recorded = json.loads(Path(__file__).with_name(f"{revision}.json").read_text())
    recorded.pop("noted paths", None)  # Nothing reads these notes, which 0.2.0 wrote.
    return recorded
