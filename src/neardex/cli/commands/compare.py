"""The `compare` command."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import neardex
from neardex.cli import options
from neardex.cli.options import OutputFormat, argument
from neardex.cli.output import key_value_table, print_record
from neardex.cli.reader import InputReader
from neardex.cli.terminal import escape_controls
from neardex.plurals import format_count

if TYPE_CHECKING:
    from rich.console import RenderableType

    from neardex import Comparison, Settings

_CONTEXT_LENGTH = 160  # How many characters to show at each end of a long piece of text.
_MAX_PASSAGES_SHOWN = 40
_SHORT_TEXT_SHINGLES = 20


def compare(
    file_a: str = argument("FILE_A", "A file of one document, or - for standard input."),
    file_b: str = argument("FILE_B", "The file to compare it with."),
    *,
    format: OutputFormat | None = options.FORMAT,
    input_options: options.InputOptions,
    settings: options.TextSettingsOptions,
) -> None:
    """Compare two texts and show the passages they share.

    Each file must hold one document. The scores are exact, and come with the counts of shingles
    behind them.

    Examples:
        neardex compare draft.txt final.docx
        neardex compare a.txt b.txt --unit char --k 3
    """
    keywords, names = settings.load(), (file_a, file_b)
    texts = _read_single_text(file_a, input_options), _read_single_text(file_b, input_options)
    comparison = neardex.compare(*texts, **keywords)
    record = {"a": file_a, "b": file_b, **dataclasses.asdict(comparison)}
    record["passages"] = [passage._asdict() for passage in comparison.passages]
    checked = neardex.Settings.from_options(keywords)
    print_record(format, record, lambda: _render(comparison, names, texts, checked))


def _read_single_text(source: str, input_options: options.InputOptions) -> Any:
    reading = InputReader([source], input_options).reading
    texts = [text for _, text, _ in islice(reading, 2)]
    if len(texts) != 1:
        raise neardex.SourceError(
            f"{source} holds {'several' if texts else 'no'} documents, but compare needs exactly"
            " one in each file. To treat the whole file as one text, pass --input-format text."
        )
    return texts[0]


def _render(
    comparison: "Comparison", names: Sequence[str], texts: Sequence[Any], settings: "Settings"
) -> Iterator["RenderableType"]:
    from rich.text import Text as RichText

    size_a, size_b = comparison.shingles_a, comparison.shingles_b
    shared = comparison.shingles_shared
    shingle_length = format_count(settings.k, "word" if settings.unit == "word" else "character")
    formula = f"{shared:,} / ({size_a:,} + {size_b:,} - {shared:,})"
    yield key_value_table(
        {
            "A": f"{names[0]}: {format_count(size_a, 'shingle')} of {shingle_length}",
            "B": f"{names[1]}: {format_count(size_b, 'shingle')}",
            "shared": format_count(shared, "shingle"),
            "Jaccard": f"{comparison.jaccard:.3f} = {formula}",
            "estimate": f"{comparison.estimate:.3f}, the score that an index would give",
            "Dice": f"{comparison.dice:.3f}",
            "A in B": f"{comparison.containment:.3f}",
            "B in A": f"{shared / max(size_b, 1):.3f}",
        }
    )
    is_short = 0 < min(size_a, size_b) < _SHORT_TEXT_SHINGLES
    if is_short and comparison.jaccard < 1 and settings.unit == "word":
        yield (
            f"\nChanging one word changes up to {format_count(settings.k, 'shingle')}, which is a"
            " large part of a short text. For short texts, try --unit char --k 3."
        )
    if not comparison.passages:
        yield f"\nThey share no passage of {format_count(settings.passage_words, 'word')} or more."
        return
    both_spans = comparison.spans_a, comparison.spans_b
    for name, text, spans in zip(names, texts, both_spans, strict=True):
        passages = format_count(len(spans), "shared passage")
        yield RichText(f"\n{escape_controls(name)}, with {passages} marked «like this»", "bold")
        yield _highlight_spans(text, spans)


def _highlight_spans(text: str | list[str], spans: Sequence[tuple[int, int]]) -> "RenderableType":
    """Mark the spans of `text` with colour, and with « and » for terminals that have no colour."""
    from rich.text import Text as RichText

    def excerpt(start: int, end: int) -> str:
        part = text[start:end]
        shown = re.sub(r"\s+", " ", part) if isinstance(part, str) else f" {' '.join(part)} "
        if len(shown) > 3 * _CONTEXT_LENGTH:
            head, tail = shown[:_CONTEXT_LENGTH], shown[-_CONTEXT_LENGTH:]
            shown = f"{head} [{len(shown) - 2 * _CONTEXT_LENGTH:,} more characters] {tail}"
        return escape_controls(shown)

    highlighted, previous_end = RichText(), 0
    for start, end in spans[:_MAX_PASSAGES_SHOWN]:
        highlighted.append(excerpt(previous_end, start))
        highlighted.append(f"«{excerpt(start, end)}»", "black on yellow")
        previous_end = end
    if remaining := len(spans[_MAX_PASSAGES_SHOWN:]):
        return highlighted.append(f" [and {remaining:,} more passages: see --format jsonl]")
    return highlighted.append(excerpt(previous_end, len(text)))
