"""A text that different records share never makes a command drop them in silence."""

import itertools
import json
import os
import random
from pathlib import Path

import pytest
from writing import edited, text

from neardex import Index

PROMPT = text("prompt", 200)


def records(texts):
    return [{"id": str(n), "text": each} for n, each in enumerate(texts)]


def questions(count, length=10):
    return [f"{PROMPT} {text(n, length)}" for n in range(count)]


def lines(name):
    return Path(name).read_text().splitlines()


@pytest.fixture
def asked(save):
    """q.jsonl: 300 different questions after one prompt, and then 30 of them again."""
    save("q.jsonl", records(questions(300) + questions(30)))
    return lines("q.jsonl")


def test_questions_after_one_prompt_stop_dedup_until_the_user_chooses(cli, save):
    save("q.jsonl", records(questions(3000) + questions(280)))
    message = cli("dedup q.jsonl -o out.jsonl --dropped d.csv", status=1).stderr
    assert PROMPT[:100] in message
    assert " --ignore-common" in message
    assert "--no-ignore-common" in message
    assert os.listdir() == ["q.jsonl"]

    assert PROMPT[:100] in cli("dedup q.jsonl -o out.jsonl --ignore-common").stderr
    assert lines("out.jsonl") == lines("q.jsonl")[:3000]
    cli("dedup q.jsonl -o few.jsonl --no-ignore-common")
    assert len(lines("few.jsonl")) == 1


@pytest.mark.parametrize("outputs", ["-o -", "-o out.jsonl --dropped -"])
def test_the_stop_holds_back_standard_output(cli, asked, outputs):
    assert cli(f"dedup q.jsonl {outputs}", status=1).stdout == ""


def test_the_stop_commits_nothing_and_the_advised_command_can_be_repeated(cli, asked, save):
    line = f"dedup q.jsonl -o out.jsonl --index i.db --ignore {save('f.txt', 'A footer.')}"
    cli(line, status=1)
    assert cli("list i.db").rows == []
    for _ in range(2):
        cli(line, "--ignore-common", "--force")
        assert lines("out.jsonl") == asked[:300]
    with Index("i.db") as index:
        assert index.settings.ignore == ("A footer.", PROMPT)


@pytest.mark.parametrize("length", [1, 45])
def test_questions_of_any_length_cause_the_stop(cli, save, length):
    cli("dedup -o out.jsonl", save("q.jsonl", records(questions(200, length))), status=1)


@pytest.mark.parametrize(
    "texts",
    [
        [PROMPT] * 200,
        [edited(PROMPT, 2, n) for n in range(200)],
        [edited(PROMPT, n + 1, n) for n in range(5)],
        [PROMPT] + [f"{PROMPT} Reprinted by paper {n} with permission" for n in range(8)],
        [PROMPT] + [f"{PROMPT}\nReprinted by kind permission of {text(n, 6)}" for n in range(8)],
        questions(40) + [text(n, 30) for n in range(1000, 1500)],
        [f"{edited(text(n % 100, 100), 1, n)} {text('footer', 20)}" for n in range(400)],
    ],
    ids=[
        "identical",
        "reprints",
        "five drafts",
        "numbered lines",
        "bylines",
        "under a tenth",
        "true copies with a footer",
    ],
)
def test_copies_and_small_groups_do_not_cause_the_stop(cli, save, texts):
    assert "Warning" not in cli("dedup -o out.jsonl", save("in.jsonl", records(texts))).stderr


@pytest.mark.parametrize("command", ["dedup -o out.jsonl", "find", "add --if-new i.db"])
@pytest.mark.parametrize(("templates", "size"), [(1, 6), (1, 15), (12, 25), (70, 6)])
def test_few_records_and_small_templates_stop_a_command(cli, save, command, templates, size):
    pairs = itertools.product(range(size), range(templates))
    save("in.jsonl", records(f"{text(('prompt', t), 90)} {text((t, n), 8)}" for n, t in pairs))
    message = cli(command, "in.jsonl", status=1).stderr
    assert (f"one of {templates} texts" if templates > 1 else "this text") in message
    assert cli(command, "in.jsonl", "--ignore-common").rows == []
    if command.startswith("dedup"):
        assert lines("out.jsonl") == lines("in.jsonl")


@pytest.mark.parametrize("options", ["", "--exact", "--measure containment"])
@pytest.mark.parametrize("original_at", [0, 4])
@pytest.mark.parametrize("form", ["{story} {line}", "{line} {story}"])
def test_a_story_and_its_reprints_do_not_cause_the_stop(cli, save, options, original_at, form):
    texts = [form.format(story=PROMPT, line=text(n, 12)) for n in range(8)]
    texts.insert(original_at, PROMPT)
    cli(f"dedup -o out.jsonl {options}", save("in.jsonl", records(texts)))
    assert len(lines("out.jsonl")) == 1


def test_the_versions_of_licences_do_not_cause_the_stop(cli, shared_data):
    cli("dedup -o out.jsonl", shared_data / "natural" / "spdx_licenses.jsonl.gz")


def test_a_template_in_the_second_half_is_learnt(cli, save):
    save("in.jsonl", records([text(n, 6) for n in range(1000, 26000)] + questions(1000)))
    cli("dedup in.jsonl -o out.jsonl --ignore-common")
    assert len(lines("out.jsonl")) == 26000


@pytest.mark.parametrize("more", ["", "--index i.db"])
@pytest.mark.parametrize("output", ["-", "out.jsonl"])
@pytest.mark.parametrize("is_pipe", [True, False])
def test_boilerplate_is_learnt_from_standard_input(start, asked, output, more, is_pipe):
    line = f"dedup - -o {output} --ignore-common {more}"
    with open("q.jsonl", "rb") as file:
        process = start(line) if is_pipe else start(line, stdin=file)
        stdout, stderr = process.communicate(file.read() if is_pipe else None)
    assert process.returncode == 0, stderr
    assert (stdout.decode().splitlines() if output == "-" else lines(output)) == asked[:300]


@pytest.mark.parametrize("line", ["dedup - -o -", "add i.db - --if-new"])
def test_a_stream_is_warned_before_it_ends(start, next_line, line):
    process = start(line)
    process.stdin.write("".join(f"{json.dumps(r)}\n" for r in records(questions(30))).encode())
    while not (warning := next_line(process.stderr).decode()).startswith("Warning"):
        assert warning
    assert PROMPT[:100] in warning
    assert b"Warning" not in process.communicate()[1]
    assert process.returncode == 0


def test_add_if_new_stops_before_it_fills_a_new_index(cli, asked):
    assert cli("add i.db q.jsonl --if-new", status=1).stdout == ""
    assert len(cli("add i.db q.jsonl --if-new --ignore-common").rows) == 30
    assert len(cli("list i.db").rows) == 300


def test_add_learns_only_for_an_index_with_no_documents(cli, asked, news):
    assert "Added 330" in cli("add i.db q.jsonl --ignore-common").stderr
    assert "330 unchanged" in cli("add i.db q.jsonl --ignore-common").stderr
    assert len(cli("pairs i.db").rows) == 30
    cli("add n.db news.jsonl")
    assert "ignores no boilerplate" in cli("add n.db q.jsonl --ignore-common").stderr


def test_the_shared_text_cannot_control_the_terminal(cli, save):
    save("q.jsonl", records(f"one \x1b[2J {each}" for each in questions(50)))
    assert "one \\x1b[2J" in cli("dedup q.jsonl -o out.jsonl", status=1).stderr


@pytest.mark.parametrize("line", ["dedup in.jsonl -o -", "add i.db in.jsonl"])
@pytest.mark.parametrize(
    ("texts", "flags", "is_said"),
    [
        ([text(n, 3) for n in range(30)], "", True),
        ([text(n, 3) for n in range(30)], "--k 3", False),
        ([text(n, 3) for n in range(30)], "--unit char", False),
        ([text(n, 3).split() for n in range(30)], "", False),
        ([text(n) for n in range(30)], "", False),
        ([chr(0x4E00 + n) * 120 for n in range(30)], "", False),
    ],
)
def test_short_texts_get_a_pointer_to_tune(cli, save, line, texts, flags, is_said):
    save("in.jsonl", records(texts))
    assert cli(f"{line} {flags}").stderr.count("neardex tune") == is_said


def test_records_that_differ_only_in_symbols_are_different(cli, save):
    rng = random.Random(0)
    puzzles = [" ".join(rng.choices("()[]{}<>", k=30)) for _ in range(100)]
    save("q.jsonl", records(f"{PROMPT} {puzzle}" for puzzle in puzzles))
    cli("dedup q.jsonl -o out.jsonl", status=1)
    cli("dedup q.jsonl -o out.jsonl --ignore-common")
    assert len(lines("out.jsonl")) == 100


@pytest.mark.parametrize("options", ["", "--index i.db"])
@pytest.mark.parametrize("count", [10, 40])
def test_the_texts_that_are_shown_start_after_the_ignored_prompt(cli, save, options, count):
    save("q.jsonl", records([*questions(count), f"{PROMPT} {text(0, 10)} more"]))
    line = f"dedup q.jsonl -o out.jsonl --dropped d.jsonl --ignore-common {options}"
    summary = cli(line).stderr
    (dropped,) = map(json.loads, lines("d.jsonl"))
    start = f"...{text(0, 10)[:40]}"
    assert dropped["text"].startswith(start)
    assert dropped["kept_text"].startswith(start)
    assert start in summary


def test_short_records_after_a_prompt_get_advice_that_finds_typos(cli, save):
    save("q.jsonl", records(f"{text('prompt', 30)} {text(n, 5)}" for n in range(30)))
    assert "--unit char --k 5" in cli("dedup q.jsonl -o out.jsonl --ignore-common").stderr
    assert "--unit char --k 5" in cli("tune q.jsonl").stdout


def test_an_ignored_prompt_does_not_count_towards_the_length_of_a_text(cli, save):
    save("q.jsonl", records(f"{text('prompt', 80)} {text(n, 5)}" for n in range(30)))
    assert "so short" in cli("dedup q.jsonl -o out.jsonl --ignore-common").stderr


def test_a_text_in_the_place_of_a_file_to_ignore_is_explained(cli, news):
    result = cli("dedup news.jsonl -o out.jsonl --ignore 'Be brief'", status=1)
    assert "takes the name of a file" in result.stderr
