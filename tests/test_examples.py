"""Every example runs as its reader would run it, and gives the right answers."""

import contextlib
import json
import os
import random
import re
import runpy
import sqlite3
import string
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from reports import report_documents
from writing import edited, text

from neardex import Index, compare

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
ARTICLE = (EXAMPLES / "corpus" / "article.txt").read_text("utf-8").strip()
NEW_PARAGRAPH = (
    "Unpaid helpers spent most of a decade on the repairs. Clearing silt from the basin was the"
    " worst job, as machines could not reach it. At the bottom they came upon the old sluice"
    " doors, which served as a pattern for new ones."
)
NEW_SENTENCES = [
    "On the ebb, the doors close by themselves and the captive water drives the machinery.",
    "When the charity took over, the place was open to the sky and full of saplings.",
    "A trawler towed the trunk over from the mainland.",
    "Part of the shore is now reserved for wildlife, which seems to be thriving.",
    "The job would suit somebody fit who does not mind getting up at night.",
]
REPRINTS = {
    "herald/bridge": "wire/bridge",
    "courier/bridge": "wire/bridge",
    "bulletin/bridge": "wire/bridge",
    "herald/library": "wire/library",
    "courier/storm": "wire/storm",
    "bulletin/storm": "wire/storm",
    "bulletin/otters": "wire/otters",
}


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs a Python example as a script, and returns the lines that it prints."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


@pytest.fixture
def shell(tmp_path):
    """Runs a shell example from an empty folder, and checks that it leaves nothing behind."""

    def shell(name, input=""):
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        done = subprocess.run(
            ["sh", EXAMPLES / name],
            input=input,
            capture_output=True,
            encoding="utf-8",
            cwd=tmp_path,
            env=os.environ | {"PATH": path, "TMPDIR": str(tmp_path)},
        )
        assert list(tmp_path.iterdir()) == []
        return done

    return shell


@pytest.fixture
def visit():
    """The crawler's `visit`, with an empty memory."""
    crawler = runpy.run_path(str(EXAMPLES / "news_crawler.py"))
    with crawler["open_memory"](":memory:") as memory:
        yield lambda url, text: crawler["visit"](memory, url, text)


def records(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def test_demo_adds_queries_groups_and_deduplicates(shell):
    done = shell("demo.sh")
    assert done.returncode == 0, done.stderr
    found, _, matches, pairs, clusters, _, dropped = map(records, done.stdout.split("\n$ ")[1:])
    assert [each["ids"] for each in found] == [each["ids"] for each in clusters]
    assert [(each["query"], each["id"]) for each in matches] == [("gazette/bakery", "wire/bakery")]
    assert {(each["b"], each["a"]) for each in pairs} >= REPRINTS.items()
    assert [len(each["ids"]) for each in clusters] == [4, 2, 3, 2]
    assert {each["id"]: each["kept"] for each in dropped} == REPRINTS


def test_leak_check_fails_on_the_pages_that_quote_a_question(shell):
    done = shell("benchmark_leaks.sh", (EXAMPLES / "corpus" / "training.jsonl").read_text("utf-8"))
    assert done.returncode == 3, done.stderr
    assert [(each["query"], each["id"]) for each in records(done.stdout)] == [
        ("page-2", "question-2"),
        ("page-4", "question-3"),
    ]


def test_leak_check_passes_a_clean_corpus(shell):
    done = shell("benchmark_leaks.sh", (EXAMPLES / "corpus" / "stories.jsonl").read_text("utf-8"))
    assert (done.returncode, done.stdout) == (0, "")


def test_overlap_with_the_test_set_is_removed_from_each_shard(tmp_path):
    shards, benchmark = EXAMPLES / "corpus" / "shards", EXAMPLES / "corpus" / "benchmark.jsonl"
    done = subprocess.run(
        ["sh", EXAMPLES / "remove_test_overlap.sh", shards, benchmark, tmp_path / "clean"],
        env=os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert [(row["id"], row["kept"], row["against"]) for row in records(done.stdout)] == [
        ("page-2", "question-2", f"{benchmark}, line 2"),
        ("page-4", "question-3", f"{benchmark}, line 3"),
    ]
    assert {
        path.name: [record["id"] for record in records(path.read_text("utf-8"))]
        for path in (tmp_path / "clean").iterdir()
    } == {
        "part-0.jsonl": ["page-1", "page-3"],
        "part-1.jsonl": [],
        "part-2.jsonl": ["page-5", "page-6"],
    }


def test_the_dataframe_keeps_the_longest_copy_of_each_story(run):
    stories = records((EXAMPLES / "corpus" / "stories.jsonl").read_text("utf-8"))
    longest = {}
    for story in sorted(stories, key=lambda story: -len(story["text"])):
        longest.setdefault(REPRINTS.get(story["id"], story["id"]), story["id"])
    *dropped, kept = map(str.split, run("clean_dataframe.py"))
    assert sorted(kept[1:]) == sorted(longest.values())
    assert [line[4] for line in dropped] == [longest[REPRINTS.get(id, id)] for id, *_ in dropped]
    assert len(dropped) == len(REPRINTS)


def test_crawler_skips_the_reprints_and_keeps_the_rest(run):
    verdicts = dict(line.split(": ") for line in run("news_crawler.py"))
    reprints = {url: said.split()[2] for url, said in verdicts.items() if "reprint" in said}
    assert reprints == REPRINTS | {"gazette/bakery": "wire/bakery"}
    assert verdicts["herald/library"].endswith("(100%)")
    assert verdicts["gazette/teaser"] == "too short"


def test_crawler_score_is_dice_on_50_character_shingles_without_stop_symbols(visit):
    def shingles(text):
        plain = " ".join(text.lower().translate(str.maketrans("", "", string.punctuation)).split())
        return {plain[start : start + 50] for start in range(len(plain) - 49)}

    edited = ARTICLE.replace("island's", "islands").replace("mill", "works").replace(",", ";")
    a, b = shingles(ARTICLE), shingles(edited)
    dice = 2 * len(a & b) / (len(a) + len(b))
    assert [visit("a", ARTICLE), visit("b", edited)] == ["new", f"reprint of a ({dice:.0%})"]


def test_crawler_passes_over_texts_of_50_characters_or_fewer(visit):
    assert [visit("a", ARTICLE[:50]), visit("b", ARTICLE[:51])] == ["too short", "new"]


@pytest.mark.parametrize(
    ("first", "second", "is_reprint"),
    [(1000, 1699, True), (1000, 1700, False), (1699, 1000, True), (1700, 1000, False)],
)
def test_crawler_passes_over_pairs_whose_lengths_differ_by_1_7_times(
    visit, first, second, is_reprint
):
    visit("a", ARTICLE[:first])
    assert visit("b", ARTICLE[:second]).startswith("reprint") == is_reprint


def test_article_with_one_paragraph_of_ten_rewritten_scores_about_90_percent_and_is_found(visit):
    paragraphs = ARTICLE.split("\n\n")
    assert len(paragraphs) == 10
    rewritten = ARTICLE.replace(paragraphs[4], NEW_PARAGRAPH)
    assert compare(ARTICLE, rewritten).dice == pytest.approx(0.9, abs=0.015)
    with Index(":memory:") as index:
        index.add("original", ARTICLE)
        assert [match.id for match in index.query(rewritten)] == ["original"]
    visit("original", ARTICLE)
    assert re.fullmatch(r"reprint of original \((8[89]|9[012])%\)", visit("copy", rewritten))


def test_article_with_every_sixth_sentence_rewritten_is_found_at_one_half():
    sentences = re.split(r"(?<=\.)\s+", ARTICLE)
    sentences[5::6] = NEW_SENTENCES
    with Index(":memory:") as index:
        index.add("original", ARTICLE)
        (match,) = index.query(" ".join(sentences), threshold=0.5)
    assert match.id == "original" and match.similarity < 0.8


def test_retweets_and_spam_are_grouped_but_tweets_on_one_topic_are_not(run):
    settings, *groups = run("tweets.py")
    assert settings.startswith("200 hashes in 10 bands of 20 rows")
    assert groups == ["copies: t1 t3", "copies: t4 t6 t7"]


def test_plain_sets_get_their_true_jaccard_similarity(run):
    assert run("plain_sets.py") == [
        f"order-1 and order-2: {5 / 6:.3f}",
        f"order-3 and order-4: {4 / 6:.3f}",
        f"the unknown program is like server: {7 / 8:.3f}",
    ]


def test_textbook_walk_ends_with_the_one_similar_pair_and_the_textbook_chances(run):
    lines = run("textbook.py")
    assert ["ten", "sharp", "1", "0", "0"] in map(str.split, lines)
    assert sum(line.split()[:1] == ["hash"] for line in lines) == 12
    assert any(line.startswith(f"A and B: exact {8 / 9:.2f}") for line in lines)
    assert "candidates: A and B" in lines
    assert [line.split()[-1] for line in lines[-3:]] == ["0.0064", "0.4701", "0.9996"]


def test_concurrent_feeds_publish_each_story_exactly_once(run):
    lines = run("asyncio_app.py")
    published = [line.split("/")[1] for line in lines if line.startswith("published")]
    assert len(published) == len(set(published)) == 9
    assert sum(line.startswith("held back") for line in lines) == len(REPRINTS)


def test_essays_list_their_sources_and_accomplices_but_never_the_prompt(run, tmp_path):
    lines = run("essays.py", tmp_path / "essays.html")
    assert [re.sub(r" \d+% with", "", line) for line in lines if line.startswith("essays/")] == [
        "essays/essay-1 shares nothing",
        "essays/essay-2 shares sources/levees",
        "essays/essay-2 shares sources/wetlands",
        "essays/essay-2 shares sources/warnings",
        "essays/essay-3 shares essays/essay-4",
        "essays/essay-4 shares essays/essay-3",
    ]
    essay = report_documents(tmp_path / "essays.html")["essays/essay-2"]
    assert (round(essay["score"], 2), essay["source_count"]) == (0.77, 3)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_fastapi_service_groups_each_tenants_tickets(database, request, tmp_path, monkeypatch):
    from fastapi.testclient import TestClient

    url = f"sqlite+aiosqlite:///{tmp_path}/tickets.db"
    if database == "postgres":
        server = request.getfixturevalue("postgres")
        with psycopg.connect(server.url, autocommit=True) as connection:
            connection.execute("CREATE DATABASE service")
        address = sa.make_url(server.url).set(drivername="postgresql+asyncpg", database="service")
        url = address.render_as_string(hide_password=False)
    monkeypatch.setenv("DATABASE_URL", url)
    with TestClient(runpy.run_path(str(EXAMPLES / "fastapi_service.py"))["app"]) as client:

        def post(path):
            return client.post(path, json={"text": NEW_PARAGRAPH}).json()

        assert post("/acme/tickets") == {"id": 1, "incident": 1}
        assert post("/other/tickets") == {"id": 2, "incident": 2}
        assert post("/acme/tickets") == {"id": 3, "incident": 1}
        assert client.delete("/other/tickets/1").status_code == 404
        assert client.delete("/acme/tickets/1").status_code == 204
        assert post("/acme/duplicates") == [{"id": 3, "similarity": 1.0}]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_django_project_passes_its_own_tests(database, request, tmp_path):
    settings = None
    if database == "postgres":
        options = psycopg.conninfo.conninfo_to_dict(request.getfixturevalue("postgres").url)
        name = options.pop("dbname")
        settings = {"ENGINE": "django.db.backends.postgresql", "NAME": name, "OPTIONS": options}
    done = subprocess.run(
        [sys.executable, EXAMPLES / "django_tickets" / "manage.py", "test", "tickets"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"DATABASE_JSON": json.dumps(settings)},
    )
    assert done.returncode == 0 and "Ran 3 tests" in done.stderr, done.stderr


def test_the_ingester_embeds_one_chunk_of_each_group(run, tmp_path):
    first, second, third = NEW_SENTENCES[:3]
    (tmp_path / "a.txt").write_text(f"{first}\n\n{second}")
    (tmp_path / "b.txt").write_text(second)
    arguments = ("rag_ingest.py", tmp_path, tmp_path / "chunks.db")
    assert run(*arguments) == [f"embedding: {each[:50]}" for each in (first, second)]
    assert run(*arguments) == []
    (tmp_path / "a.txt").write_text(third)
    assert run(*arguments) == [f"embedding: {each[:50]}" for each in (second, third)]
    (tmp_path / "b.txt").unlink()
    assert run(*arguments) == []
    with Index(tmp_path / "chunks.db") as index:
        assert list(index) == [match.id for match in index.query(third)] != []


@pytest.mark.parametrize("seed", range(2))
def test_the_ingester_stays_right_through_hundreds_of_edits(seed):
    example, rng = runpy.run_path(str(EXAMPLES / "rag_ingest.py")), random.Random(seed)
    files = {f"file {number}": [] for number in range(6)}
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(example["SCHEMA"])
        index = Index(database, indexed="file")
        largest_group = 0
        for step in range(300):
            name, action = rng.choice(list(files)), rng.choice("aaaeeerdsx")
            chunks, at = files[name], rng.randrange(len(files[name]) or 1)
            if action == "a":  # A chunk is added, and is often a near-copy of another.
                chunks.insert(at, edited(text(rng.randrange(8)), rng.randrange(3), step))
            elif action == "e" and chunks:  # It is edited.
                chunks[at] = edited(chunks[at], rng.randint(1, 4), step)
            elif action == "r" and chunks:  # It is rewritten.
                chunks[at] = text(("new", step))
            elif action == "d":  # It is deleted.
                del chunks[at : at + 1]
            elif action == "x" and rng.random() < 0.3:  # The file is deleted.
                chunks.clear()
            with database:  # In every other case, the file is just sent again.
                example["update_file"](database, index, name, "\n\n".join(chunks))

            rows = database.execute("SELECT id, file, text, vector FROM chunks").fetchall()
            live = {(name, chunk) for name in files for chunk in files[name]}
            assert sorted(row[1:3] for row in rows) == sorted(live)
            group_of = {each.id: each.group for each in index.documents()}
            assert sorted(group_of) == sorted(row[0] for row in rows)
            embedded = [group_of[id] for id, _, _, vector in rows if vector]
            assert sorted(embedded) == sorted(set(group_of.values()))
            largest_group = max([largest_group, *map(list(group_of.values()).count, embedded)])
        assert largest_group > 2
