"""Check essays against sources and against one another, ignoring the assignment's prompt.

Give a file name, as in `python examples/essays.py essays.html`, to get a page too. It shows how
much of each essay is copied from all sources together, and prints the evidence.
"""

import sys
import textwrap
from pathlib import Path

from neardex import Index
from neardex.report import write_report

CORPUS = Path(__file__).parent / "corpus"


def texts_in(folder):
    paths = sorted((CORPUS / folder).glob("*.txt"))
    return [(f"{folder}/{path.stem}", path.read_text("utf-8")) for path in paths]


def main(report=None):
    essays = texts_in("essays")
    # Every essay repeats the prompt, which would otherwise make each a copy of all the others.
    prompt = (CORPUS / "prompt.txt").read_text("utf-8")
    with Index(":memory:", passages=True, store_text=True, ignore=prompt) as index:
        index.add_many(texts_in("sources") + essays)
        for id, text in essays:
            matches = [match for match in index.find_passages(text) if match.id != id]
            if not matches:
                print(f"{id} shares nothing")
            for match in matches:
                print(f"{id} shares {match.coverage:.0%} with {match.id}")
                for start, end in match.spans:
                    print("    " + textwrap.shorten(text[start:end], 90))
        if report:
            write_report(index, report, passages=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
