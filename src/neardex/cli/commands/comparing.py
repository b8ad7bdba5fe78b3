"""`compare`."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import neardex
from neardex.cli.feed import Feed, Input
from neardex.cli.options import Format, argument
from neardex.cli.results import labelled, write_record
from neardex.cli.settings import TextSettings
from neardex.cli.terminal import counted, printable
from neardex.errors import SourceError

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

    from neardex import Comparison

_CONTEXT = 160  # Characters shown at each end of a long stretch.
_MOST_PASSAGES = 40
_FEW_SHINGLES = 20


def compare(
    file_a: Annotated[str, argument("FILE_A", "A file that holds one document; - is a pipe.")],
    file_b: Annotated[str, argument("FILE_B", "Another.")],
    *,
    format: Format = None,
    input: Input,
    settings: TextSettings,
) -> None:
    """Compare two texts, and show the passages that they share.

    No index is needed. The scores are exact, and come with the counts of shingles behind them.

    Examples:
        neardex compare draft.txt final.docx
        neardex compare a.txt b.txt --unit char --k 5
    """
    given = settings.given()
    texts = _only_text(file_a, input), _only_text(file_b, input)
    comparison = neardex.compare(*texts, **given)
    record = {"a": file_a, "b": file_b, **dataclasses.asdict(comparison)}
    record["passages"] = [passage._asdict() for passage in comparison.passages]

    def view() -> Iterator["RenderableType"]:
        from rich.text import Text

        chosen = neardex.Settings.of(given)
        yield _scores(comparison, file_a, file_b, chosen)
        sizes = comparison.shingles_a, comparison.shingles_b
        if 0 < min(sizes) < _FEW_SHINGLES and comparison.jaccard < 1 and chosen.unit == "word":
            yield (
                f"\nOne changed word changes up to {counted(chosen.k, 'shingle')}, which is much of"
                " a short text. --unit char --k 5 is gentler."
            )
        if not comparison.passages:
            yield f"\nThey share no passage of {counted(chosen.passage_words, 'word')} or more."
            return
        all_spans = comparison.spans_a, comparison.spans_b
        for name, text, spans in zip((file_a, file_b), texts, all_spans, strict=True):
            title = f"\n{printable(name)}, with {counted(len(spans), 'shared passage')} in «marks»"
            yield Text(title, "bold")
            yield _marked(text, spans)

    write_record(format, record, view)


def _only_text(source: str, input: Input) -> Any:
    feed = Feed([source], input, None)
    documents = list(islice(feed.reading, 2))
    if len(documents) != 1:
        held = "several documents" if documents else "no document"
        raise SourceError(
            f"{source} holds {held}, and compare takes one from each file. To take a whole file as"
            " one text, pass --input-format text."
        )
    return documents[0][1]


def _scores(found: "Comparison", a: str, b: str, settings: "neardex.Settings") -> "RenderableType":
    size_a, size_b, shared = found.shingles_a, found.shingles_b, found.shingles_shared
    shingle = counted(settings.k, "word" if settings.unit == "word" else "character")
    return labelled(
        {
            "A": f"{a}: {counted(size_a, 'shingle')} of {shingle}",
            "B": f"{b}: {counted(size_b, 'shingle')}",
            "shared": counted(shared, "shingle"),
            "Jaccard": f"{found.jaccard:.3f} = {shared:,} / ({size_a:,} + {size_b:,} - {shared:,})",
            "estimate": f"{found.estimate:.3f}, as an index would score it",
            "Dice": f"{found.dice:.3f}",
            "A in B": f"{found.containment:.3f}",
            "B in A": f"{shared / max(size_b, 1):.3f}",
        }
    )


def _marked(text: str | list[str], spans: Sequence[tuple[int, int]]) -> "Text":
    """The text with its spans marked, in a way that shows without colour too."""
    from rich.text import Text

    def stretch(start: int, end: int) -> str:
        part = text[start:end]
        shown = re.sub(r"\s+", " ", part) if isinstance(part, str) else f" {' '.join(part)} "
        if len(shown) > 3 * _CONTEXT:
            left_out = len(shown) - 2 * _CONTEXT
            shown = f"{shown[:_CONTEXT]} [{left_out:,} more characters] {shown[-_CONTEXT:]}"
        return printable(shown)

    marked, done = Text(), 0
    for start, end in spans[:_MOST_PASSAGES]:
        marked.append(stretch(done, start))
        marked.append(f"«{stretch(start, end)}»", "black on yellow")
        done = end
    if rest := spans[_MOST_PASSAGES:]:
        return marked.append(f" [and {len(rest):,} more passages: see --format jsonl]")
    return marked.append(stretch(done, len(text)))
