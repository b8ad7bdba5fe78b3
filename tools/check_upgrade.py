"""Checks that an earlier release's docs, examples and indexes work with the present source.

    python -m tools.check_upgrade COMMIT [--corpus FILE]...

It prints each difference, and exits with status 1 if there is one. It needs PostgreSQL.
"""

import argparse
import functools
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import baseline, workers
from neardex import Index, sources
from tests.writing import edited, families, text
from tools import upgrade_trials as trials
from tools.postgres_server import PostgresServer

SOURCE = Path(__file__).resolve().parents[1] / "src"
CORPUS_LIMIT = 2000
PROMPT = "Explain in your own words why the bridge was closed, and name your sources."
SETTINGS = {
    "defaults": {},
    "characters": {"unit": "char", "k": 5},
    "bag": {"bag": True, "k": 1},
    "stop words and symbols": {"stop_words": ["the", "für", "的"], "stop_symbols": "-'+"},
    "ignore": {"ignore": [PROMPT], "store_text": True},
    "texts and passages": {"store_text": True, "passages": True},
    "passages without texts": {"passages": True, "passage_words": 6},
    "bands and seed": {"bands": 20, "rows": 3, "num_hashes": 64, "seed": 7},
}
# The variants are those that one release might read as the same text, and another as two.
TEXTS = [
    "Die Drehbrücke über dem Hafen wird ab Montag für elf Wochen gesperrt, sagte die Stadt.",
    "Die Drehbrucke uber dem Hafen wird ab Montag fur elf Wochen gesperrt, sagte die Stadt.",
    "港口的旧桥从星期一起关闭十一个星期，免费渡轮每十五分钟一班，一直开到半夜。",
    "港口的旧桥从星期二起关闭十一个星期，免费渡轮每十五分钟一班，一直开到半夜！",
    "if (a + b >= c) { pay($5, 'x-ray'); } see https://example.org/a?b=1 for the rest 🎉",
    "if (a - b <= c) { pay(€5, 'xray'); } see https://example.org/a?b=2 for the rest 😢",
    "L’été à Besançon : ﬁn du ＣＡＦÉ, Straße, İstanbul, ёлка, مَدْرَسَة, पुराना पुल, สะพานเก่า",
    "L'ete a Besancon : fin du cafe, Strasse, Istanbul, елка, مدرسة, पुराना पुल, สะพานเก่า",
    "| Boat | Time |\n|---|---|\n| เรือ ข้าม ฟาก | 港口 的 旧桥 | ![](data:image/png;base64,iV+/w==)",
    "Boat Time เรือข้ามฟาก 港口的旧桥 ![](data:image/png;base64,iV/+w==)",
    *("🎉🎉", "+++", "", PROMPT, PROMPT),
    *(f"{PROMPT} {edited(text(0, 30), changes)}" for changes in range(3)),
]
# A report's markup is not promised. It is now drawn from data, which the present tests check.
OUTDATED_ASSERTIONS = {
    '"<mark>A levee does not" in html and "<mark>Explain" not in html': (
        '"A levee does not" in html'
    ),
}


def documents_of(texts: list[str]) -> trials.Documents:
    """Put the awkward texts at both ends, so that they are in a segment and also pending."""
    texts = [text(1), text(2), text(3), *TEXTS, *texts, *reversed(TEXTS)]
    return [(f"doc é{n}", body, {"n": n % 4}) for n, body in enumerate(texts)]


def docs_and_examples_pass(checkout: Path) -> bool:
    """Run the earlier release's own tests of its pages and examples on the present source."""
    examples = checkout / "tests" / "test_examples.py"
    for outdated, replacement in OUTDATED_ASSERTIONS.items():
        examples.write_text(examples.read_text("utf-8").replace(outdated, replacement), "utf-8")
    tests = ["tests/test_docs.py::test_the_code_on_a_page_runs", "tests/test_examples.py"]
    environment = os.environ | {"PYTHONPATH": str(SOURCE), "NEARDEX_REQUIRE_PROGRAMS": "1"}
    command = [sys.executable, "-m", "pytest", "-q", *tests]
    return subprocess.run(command, cwd=checkout, env=environment).returncode == 0


def differences(before: trials.Answers, now: trials.Answers) -> Iterator[str]:
    """For each question that has another answer now, show the first item that differs."""
    for question, old in before.items():
        if old != (new := now[question]):
            if isinstance(old, list):
                old, new = next((a, b) for a, b in itertools.zip_longest(old, new) if a != b)
            yield f"{question}: was {old!r:.300}, is {new!r:.300}"


def indexes_agree(earlier: workers.Environment, corpora: dict[str, trials.Documents]) -> bool:
    agree = True
    with tempfile.TemporaryDirectory() as folder, PostgresServer(fsync=False) as server:
        databases = {"SQLite": f"{folder}/{{}}.db", "PostgreSQL": f"{server.url}?index={{}}"}
        names = list(itertools.product(corpora, SETTINGS, databases))
        cases = [
            (
                databases[database].format(f"first{n}"),
                databases[database].format(f"twin{n}"),
                SETTINGS[settings],
                corpora[corpus],
            )
            for n, (corpus, settings, database) in enumerate(names)
        ]
        with workers.running(earlier, functools.partial(trials.on_earlier_release, cases)) as step:
            assert Path(step()).is_relative_to(earlier.source), "The wrong release was imported."
            for name, (location, _, _, documents) in zip(names, cases, strict=True):
                read, written = step()
                found = []
                for mode, read_only in ("read-only", True), ("writable", False):
                    with Index(location, read_only=read_only) as index:
                        now = trials.read(index, documents) | trials.times_added(index)
                        found += [f"{mode}, {each}" for each in differences(read, now)]
                        if not read_only:
                            found += differences(written, trials.write(index, documents))
                verdict = "DIFFERENT" if found else "the same"
                print(f"{', '.join(name)}: {verdict}", *found, sep="\n  ")
                agree = agree and not found
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit", type=baseline.environment, help="the earlier release")
    parser.add_argument(
        "--corpus",
        action="append",
        default=[],
        metavar="FILE",
        help=f"use this file's first {CORPUS_LIMIT:,} texts in place of generated ones",
    )
    options = parser.parse_args()
    if options.commit.source is None:
        parser.error("give a git commit, not a file")
    corpora = {
        path: [each[1] for each in itertools.islice(sources.read(path), CORPUS_LIMIT)]
        for path in options.corpus
    } or {"generated texts": [body for _, body in families(40, 5)]}
    passed = [
        docs_and_examples_pass(Path(options.commit.source).parent),
        indexes_agree(options.commit, {name: documents_of(each) for name, each in corpora.items()}),
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
