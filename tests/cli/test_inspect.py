"""The commands that describe: compare, tune, info, list and show."""

import os

import pytest
from writing import text

from neardex import minhash_signature, tokenize


def test_compare_shows_the_counts_that_explain_a_low_score(cli, save):
    save("a.txt", "Your order 1041 has been shipped")
    save("b.txt", "Your order 2077 has been shipped")
    (row,) = cli("compare a.txt b.txt").rows
    assert [row[f"shingles_{name}"] for name in ("a", "b", "shared")] == [4, 4, 1]
    assert "0.143 = 1 / (4 + 4 - 1)" in cli("compare a.txt b.txt --format table").stdout
    assert cli("compare a.txt b.txt --k 1").rows[0]["jaccard"] == 5 / 7


def test_compare_marks_the_shared_passage_in_both_texts(save, terminal):
    passage = "one two three four five six seven eight nine"
    save("a.txt", f"Before. {passage}. After.")
    save("b.txt", f"{passage.upper()}\n{text(1, 500)}")
    shown = terminal("compare a.txt b.txt").finish()
    assert f"Before. «{passage}». After." in shown
    assert f"«{passage.upper()}»" in shown
    assert "more characters]" in " ".join(shown.split())


def test_compare_takes_one_document_from_each_file(cli, news):
    assert "--input-format text" in cli("compare news.jsonl news.jsonl", status=1).stderr
    assert cli("compare news.jsonl news.jsonl --input-format text").rows[0]["jaccard"] == 1


def test_tune_gives_the_textbook_curve(cli):
    (row,) = cli("tune --bands 20 --rows 5").rows
    chances = {point["similarity"]: point["chance"] for point in row["chances"]}
    assert [chances[0.2], chances[0.5], chances[0.8]] == pytest.approx(
        [0.006, 0.47, 0.9996], abs=4e-4
    )
    assert "0.50  0.4701  " + "█" * 19 in cli("tune --bands 20 --rows 5 --format table").stdout


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ("", 10_000),
        ("--threshold 0.3", 10_000),
        ("--num-hashes 32", 10_000),
        ("--num-hashes 512", 10_000),
        ("--num-hashes 4096", 1_000),
    ],
)
def test_tune_foretells_the_size_of_an_index(cli, save, settings, count):
    save("f.jsonl", [{"id": f"doc{n:07}", "text": f"a{n} b c"} for n in range(count)])
    cli(f"add n.db f.jsonl {settings}")
    cli("compact n.db")
    foretold = cli(f"tune {settings}").rows[0]["bytes_per_document"]
    assert foretold == pytest.approx(os.path.getsize("n.db") / count, rel=0.1)


def test_info_has_the_count_the_settings_and_the_curve(cli, indexed):
    (row,) = cli("info n.db").rows
    assert (row["documents"], row["threshold"], row["store_text"]) == (5, 0.7, True)
    assert row["chances"] == cli("tune").rows[0]["chances"]
    assert "█ threshold" in cli("info n.db --format table").stdout


def test_list_and_show_give_what_is_stored(cli, ids, indexed):
    assert ids("list n.db --where site=wire --limit 2") == ["a", "c"]
    (row,) = cli("show n.db e").rows
    assert row["text"] == indexed["e"]
    assert row["signature"] == minhash_signature(tokenize(indexed["e"]), 128)
    assert indexed["e"] in cli("show n.db a e --format table").stdout
    assert "'zz'" in cli("show n.db zz", status=1).stderr
