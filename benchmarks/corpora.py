"""The corpora: named ones in a data folder, a user's own files, or the generator's."""

import itertools
import random
import re
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import generator
from neardex.sources import read

Document = tuple[str, str]

FILES = {
    "news": ("reuters21578", "20newsgroups"),
    "tweets": ("airline_tweets",),
    "licences": ("spdx_licenses",),
    "chinese": ("zh_hotel_reviews",),
    "udhr": ("udhr",),
    "citations": ("citations_diabetes",),
    "headers": ("20newsgroups",),
    "earnings": ("reuters21578",),
}
NAMES = (*FILES, "generated")
_GENERATED = 20_000
_OPENING_WORDS = 30
_HAN = re.compile("[\u4e00-\u9fff]")


class Corpus(NamedTuple):
    name: str
    documents: list[Document]

    @property
    def unspaced(self) -> bool:
        """Mostly Chinese, where a peer must shingle characters because it finds no words."""
        sample = "".join(text[:200] for _, text in self.documents[:1000])
        return len(_HAN.findall(sample)) > len(sample) / 2

    def describe(self) -> str:
        size = sum(len(text.encode()) for _, text in self.documents)
        return f"{len(self.documents):,} documents, {size / 1e6:.1f} MB"

    def hold_out(self) -> tuple[list[Document], list[Document]]:
        """Nine tenths to index, in order, and a shuffled tenth that the index never sees."""
        total = len(self.documents)
        unseen = random.Random(0).sample(range(total), max(total // 10, 1))
        rest = sorted(set(range(total)).difference(unseen))
        return [self.documents[i] for i in rest], [self.documents[i] for i in unseen]


def columns(documents: Sequence[Document]) -> tuple[list[str], list[str]]:
    return [id for id, _ in documents], [text for _, text in documents]


def find(data: Path, pattern: str) -> Path:
    if (path := min(data.rglob(pattern), default=None)) is None:
        raise SystemExit(f"There is no {pattern} under {data}. See benchmarks/README.md.")
    return path.resolve()


def load(paths: Sequence[Path], limit: int | None = None) -> list[Document]:
    """With several files an id starts with its file's position, since two may share ids."""
    documents = (
        (f"{position}/{id}" if len(paths) > 1 else id, text)
        for position, path in enumerate(paths)
        for id, text, _ in read(path)
    )
    return list(itertools.islice(documents, limit))


def load_named(data: Path, stems: Iterable[str], limit: int | None = None) -> list[Document]:
    return load([find(data, f"{stem}.jsonl*") for stem in stems], limit)


def _header(post: str) -> str | None:
    return post.partition("\n\n")[0]


def _earnings_opening(story: str) -> str | None:
    """An earnings story gives its figures as in "Shr 34 cts vs 1.19 dlrs"."""
    words = story.split()[:_OPENING_WORDS]
    return " ".join(words) if "vs" in words else None


# These make short, templated texts. Tune on the headers only: the earnings are the fair test.
_EXCERPTS = {"headers": _header, "earnings": _earnings_opening}


def named(name: str, data: Path, limit: int | None = None) -> Corpus:
    if name == "generated":
        return Corpus(name, list(generator.documents(0, limit or _GENERATED)))
    if name not in _EXCERPTS:
        return Corpus(name, load_named(data, FILES[name], limit))
    excerpts = ((id, _EXCERPTS[name](text)) for id, text in load_named(data, FILES[name]))
    return Corpus(name, [(id, text) for id, text in excerpts if text][:limit])


def chosen(options: Namespace, names: Sequence[str]) -> Iterable[Corpus]:
    """The files given, or else the named corpora of `--data`, or else the generated one."""
    if options.files:
        yield Corpus(
            " + ".join(path.name for path in options.files), load(options.files, options.limit)
        )
        return
    for name in names if options.data else ["generated"]:
        yield named(name, options.data, options.limit)


def count_for(megabytes: float) -> int:
    """How many generated documents make this much text."""
    sizes = [len(text) for _, text in generator.documents(0, 10_000)]
    return max(round(megabytes * 1e6 * len(sizes) / sum(sizes)), 1)
