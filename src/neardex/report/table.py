"""Build the rows of the page's two tables, in the form in which its scripts read them."""

from typing import NotRequired, TypedDict

from neardex import Settings
from neardex.ids import Id
from neardex.report.contents import MarkedText, PageContents, printable
from neardex.report.differences import differing_spans
from neardex.report.excerpts import MarkedSpan
from neardex.report.findings import CheckedDocument, ScoredPair, Status, histogram_bin
from neardex.report.marking import PassageFinder
from neardex.report.queries import SavedQuery
from neardex.text.encoding import Text

# The first two limits are for one text, and the others for a whole table.
MAX_DOCUMENT_CHARS = 200_000
MAX_PAIR_CHARS = 20_000
MAX_SHOWN_DOCUMENT_CHARS = 8_000_000
MAX_SHOWN_PAIR_CHARS = 4_000_000
MAX_COMPARED_CHARS = 100_000_000


class SourceRow(TypedDict):
    """An `attribution.Source`, with the position of its label."""

    label: int
    score: float
    added: float | None


class DocumentRow(TypedDict):
    """A checked document. Its text and sources are missing once the table has reached its limit."""

    label: int
    status: Status
    note: str
    score: float | None
    bin: int | None
    source_count: int
    sources: NotRequired[list[SourceRow]]
    text: NotRequired[MarkedText]


class PairRow(TypedDict):
    """A pair. `shared` and `differences` hold its texts, marked in two ways, if the page has them.

    If only the query's text is known, `shared` has just that one.
    """

    labels: tuple[int, int]
    score: float
    bin: int
    cluster: int | None
    shared: NotRequired[list[MarkedText]]
    passage_words: NotRequired[int]
    differences: NotRequired[list[MarkedText]]


def build_document_rows(
    documents: list[CheckedDocument], contents: PageContents
) -> list[DocumentRow]:
    """Make a row for each document. Rows include texts until the limit on characters is reached."""
    rows = []
    limit = contents.chars + MAX_SHOWN_DOCUMENT_CHARS
    for query, status, note, score, source_count in documents:
        is_saved = isinstance(query, SavedQuery)
        row = DocumentRow(
            label=contents.label(query) if is_saved else contents.add_label(str(query)),
            status=status,
            note=printable(note),
            score=score,
            bin=None if score is None else histogram_bin(score),
            source_count=source_count,
        )
        if isinstance(query, SavedQuery) and contents.chars < limit:
            _, sources, marks = contents.query_file.load(query).attribution
            row["text"] = contents.add_text(
                contents.load_text(query) or "", marks, MAX_DOCUMENT_CHARS
            )
            label_count = len(contents.labels)
            row["sources"] = [
                SourceRow(label=contents.label(id), score=score, added=added)
                for id, score, added in sources
            ]
            # The sources' labels count too, since there may be many more of them than rows.
            limit -= len(str([row["sources"], contents.labels[label_count:]]))
        rows.append(row)
    return rows


def build_pair_rows(
    pairs: list[ScoredPair],
    cluster_ranks: dict[Id, int],
    settings: Settings,
    contents: PageContents,
) -> list[PairRow]:
    """Make a row for each pair. Rows include texts until the limits on characters are reached."""

    def add_texts(*marked: tuple[Text, list[MarkedSpan]]) -> list[MarkedText]:
        return [contents.add_text(text, marks, MAX_PAIR_CHARS) for text, marks in marked]

    passage_finder = PassageFinder(settings)
    rows = []
    limit = contents.chars + MAX_SHOWN_PAIR_CHARS
    compared_chars = 0
    for pair in pairs:
        keys = (pair.query or pair.a, pair.b)
        has_texts = settings.store_text or pair.spans is not None
        within_limits = contents.chars < limit and compared_chars < MAX_COMPARED_CHARS
        a, b = map(contents.load_text, keys) if has_texts and within_limits else (None, None)
        compared_chars += len(a or "") + len(b or "")
        row = PairRow(
            labels=(contents.label(keys[0]), contents.label(keys[1])),
            score=pair.score,
            bin=histogram_bin(pair.score),
            cluster=cluster_ranks.get(pair.a),
        )
        if a is not None and b is not None:
            shared = passage_finder.compare(a, b)
            row["shared"] = add_texts((a, shared.a), (b, shared.b))
            row["passage_words"] = shared.words
            places = differing_spans(a, b)
            in_a, in_b = (
                [MarkedSpan(*each[side]) for each in places if each[side][0] < each[side][1]]
                for side in (0, 1)
            )
            row["differences"] = add_texts((a, in_a), (b, in_b))
        elif a is not None and pair.spans is not None:
            row["shared"] = add_texts((a, [MarkedSpan(*span) for span in pair.spans]))
            row["passage_words"] = settings.passage_words
        rows.append(row)
    return rows
