"""What a sample index is asked."""

import json


def answers(index):
    documents = list(index.documents())
    texts = [document.text for document in documents]

    def matches(**options):
        return [[m.id, m.similarity, m.identical] for t in texts for m in index.query(t, **options)]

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
            for t in texts
            for m in index.find_passages(t)
        ],
    }
    return json.loads(json.dumps(found))
