"""`tune` on the user's own data."""

import csv
import io
import json
import shlex
from pathlib import Path

import pytest
from writing import families, text

TITLES = [text(n, 6) for n in range(30)]
TITLES += [f"{title[:20]}x{title[21:]}" for title in TITLES[:5]]


@pytest.fixture
def titles(save):
    return save("my titles.csv", "".join(f"{n};{title}\n" for n, title in enumerate(TITLES)))


def test_the_counts_are_those_of_dedup_and_the_examples_are_near_each_threshold(cli, save):
    save("f.jsonl", [{"id": id, "text": body} for id, body in families(20, 4)])
    (row,) = cli("tune f.jsonl --unit word").rows
    assert (row["sampled"], row["read"], row["read_all"]) == (80, 80, True)
    assert [trial["threshold"] for trial in row["thresholds"]] == [0.5, 0.6, 0.7, 0.8, 0.9]
    for trial in row["thresholds"]:
        dropped = cli(
            "dedup f.jsonl -o u.jsonl --force --dropped - --threshold", trial["threshold"]
        )
        assert trial["dropped"] == len(dropped.rows)
        assert trial["examples"]
        for example in trial["examples"]:
            assert 0 <= example["similarity"] - trial["threshold"] < 0.1
            assert (example["id"], example["kept"]) in [(r["id"], r["kept"]) for r in dropped.rows]
            assert example["text"] != example["kept_text"]


def test_the_advised_command_can_be_pasted_and_keeps_the_users_options(cli, titles):
    options = "--no-header --text-field 2 --no-fold --threshold 0.75"
    (row,) = cli(f"tune {options}", titles).rows
    assert shlex.join(row["flags"]) == "--no-fold --threshold 0.75 --unit char --k 3"
    assert "5 of the 35 records match an earlier one, instead of 0." in " ".join(row["reasons"])
    shown = cli(f"tune {options} --format table", titles).stdout
    assert shown.splitlines()[-1].strip() == row["command"]
    cli(row["command"].removeprefix("neardex "))
    assert len(Path("unique-my titles.csv").read_text().splitlines()) == 30


@pytest.mark.parametrize(
    "sources", ["essays", "essays/1.txt essays/2.txt", "shards", "shards/1.jsonl"]
)
def test_the_advised_command_runs_on_files_and_folders(cli, save, sources):
    for n in (1, 2):
        save(f"essays/{n}.txt", text(n))
        save(f"shards/{n}.jsonl", [{"text": text(n)}])
    cli(cli(f"tune {sources}").rows[0]["command"].removeprefix("neardex "))


def test_a_sample_of_a_pipe_is_called_a_sample(cli):
    lines = "".join(f"{text(n // 2)}\n" for n in range(200))
    shown = cli("tune - --lines --sample 50 --format table", stdin=lines).stdout
    assert "a random sample of 50 from 200 records" in shown


def test_csv_has_a_row_for_each_threshold(cli, news):
    rows = list(csv.DictReader(io.StringIO(cli("tune news.jsonl --format csv").stdout)))
    assert [row["dropped"] for row in rows] == ["2"] * 5


def test_example_texts_stay_text_on_a_terminal(cli, save):
    start = "[red]\x1b[2J:smile: "
    save("f.jsonl", [{"text": start + body} for body in (text(1), f"a b c {text(1)}")])
    (example, *_) = (e for t in cli("tune f.jsonl").rows[0]["thresholds"] for e in t["examples"])
    shown = cli("tune f.jsonl --format table").stdout
    assert "\x1b" not in shown
    assert example["text"].startswith(start)
    assert r"[red]\x1b[2J:smile:" in shown


def test_odd_inputs_get_an_answer_or_a_plain_error(cli, save):
    assert "no text" in cli("tune", save("e.jsonl", [{"text": ""}]), status=1).stderr
    assert cli("tune", save("p.jsonl", [{"text": "!?"}])).rows[0]["flags"] == []
    bad = save("b.jsonl", json.dumps({"text": text(1)}) + "\n{oops\n")
    assert "line 2" in cli("tune", bad, status=1).stderr
    assert cli("tune --skip-bad", bad).rows[0]["read"] == 1
    assert "SOURCE" in cli("tune --text-field body", status=2).stderr


@pytest.mark.parametrize("prompt_words", [12, 200])
def test_a_shared_prompt_is_shown_and_the_advice_keeps_the_different_records(
    cli, save, prompt_words
):
    prompt = text("prompt", prompt_words)
    save("f.jsonl", [{"text": f"{prompt} {text(n % 40, 20)}"} for n in range(43)])
    (row,) = cli("tune f.jsonl").rows
    assert row["flags"] == ["--ignore-common"]
    assert row["boilerplate"] == [{"text": prompt, "records": 43}]
    assert [trial["dropped"] for trial in row["thresholds"]] == [3] * 5
    assert prompt[:60] in cli("tune f.jsonl --format table").stdout
    cli(row["command"].removeprefix("neardex "))
    assert len(Path("unique-f.jsonl").read_text().splitlines()) == 40


def test_rare_boilerplate_is_only_shown(cli, save):
    footers = [text("footer", 10)] * 6 + [""] * 94
    save("f.jsonl", [{"text": f"{text(n)} {footer}"} for n, footer in enumerate(footers)])
    (row,) = cli("tune f.jsonl").rows
    assert (row["flags"], row["boilerplate"]) == ([], [{"text": footers[0], "records": 6}])


def test_the_advised_command_runs_on_files_of_different_formats(cli, save):
    save("shards/a.jsonl", [{"text": text(1)}, {"text": text(2)}])
    save("shards/b.csv", f"id,text\n1,{text(1)}\n")
    command = cli("tune shards/").rows[0]["command"]
    assert "Kept 2 of 3" in cli(command.removeprefix("neardex ")).stderr
