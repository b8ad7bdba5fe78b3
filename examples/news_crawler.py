"""A news crawler's memory: keep each story once, and skip its reprints.

Stories are compared by their 50-character shingles, after removing stop symbols, and scored by
Dice, 2|A∩B| / (|A| + |B|), as a percentage.
"""

import math
import string
from fractions import Fraction
from pathlib import Path

from neardex import Index
from neardex.sources import read

CORPUS = Path(__file__).parent / "corpus"
SHINGLE_CHARS = 50
STOP_SYMBOLS = string.punctuation + "‘’“”«»–—…"
LENGTH_RATIO = Fraction("1.7")
REPRINT_DICE = 0.5


def open_memory(location):
    # Dice = 2J / (1 + J), so a bar on Dice is a bar on the Jaccard similarity J.
    return Index(
        location,
        unit="char",
        k=SHINGLE_CHARS,
        stop_symbols=STOP_SYMBOLS,
        threshold=REPRINT_DICE / (2 - REPRINT_DICE),
        store_text=True,
    )


def visit(memory, url, text):
    """Store the story unless it is too short or a reprint, and say which."""
    length = len(text)
    if length <= SHINGLE_CHARS:
        return "too short"
    comparable = {"gt": math.floor(length / LENGTH_RATIO), "lt": math.ceil(length * LENGTH_RATIO)}
    # One atomic step, so that two crawlers on one index never both keep a story.
    match = memory.add_if_new(
        url, text, {"length": length}, where={"length": comparable}, exact=True, replace=True
    )
    if match is None:
        return "new"
    dice = 2 * match.similarity / (1 + match.similarity)
    return f"reprint of {match.id} ({dice:.0%})"


def main():
    # Name a file instead, and the crawler remembers from one run to the next.
    with open_memory(":memory:") as memory:
        for feed in ("stories.jsonl", "incoming.jsonl"):
            for url, text, _ in read(CORPUS / feed):
                print(f"{url}: {visit(memory, url, text)}")


if __name__ == "__main__":
    main()
