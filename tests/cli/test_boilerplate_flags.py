"""A text that different records share never makes a command drop them."""

import itertools
import json
import random
from pathlib import Path

import pytest
from writing import edited, text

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


def test_questions_after_one_prompt_are_kept_and_the_summary_says_why(cli, save):
    save("q.jsonl", records(questions(3000) + questions(280)))
    message = cli("dedup q.jsonl -o out.jsonl --dropped d.jsonl").stderr
    assert "Kept 2,999 records that matched" in message and PROMPT[:100] in message
    assert " --ignore-common" in message and "--no-ignore-common" in message
    assert lines("out.jsonl") == lines("q.jsonl")[:3000]
    dropped = list(map(json.loads, lines("d.jsonl")))
    assert [(row["id"], row["kept"]) for row in dropped] == [
        (str(3000 + n), str(n)) for n in range(280)
    ]

    assert PROMPT[:100] in cli("dedup q.jsonl -o all.jsonl --ignore-common").stderr
    assert lines("all.jsonl") == lines("out.jsonl")
    cli("dedup q.jsonl -o few.jsonl --no-ignore-common")
    assert len(lines("few.jsonl")) == 1


def test_a_template_is_kept_however_small_a_share_of_the_input_it_is(cli, save):
    texts = [text(n, 30) for n in range(1000, 10_100)] + questions(12)
    random.Random(0).shuffle(texts)
    assert "Kept 11 records" in cli("dedup -o out.jsonl", save("in.jsonl", records(texts))).stderr
    assert lines("out.jsonl") == lines("in.jsonl")


@pytest.mark.parametrize("options", ["", "--ignore-common", "--keep last"])
def test_a_run_with_an_index_can_be_repeated_and_later_copies_are_dropped(
    cli, asked, save, options
):
    line = f"dedup -o out.jsonl --force --index i.db {options}"
    expected = asked[30:] if "last" in options else asked[:300]
    for _ in range(2):
        cli(line, "q.jsonl")
        assert lines("out.jsonl") == expected
    later = [{"id": f"new {n}", "text": each} for n, each in enumerate(questions(310)[290:])]
    cli(line, save("later.jsonl", later))
    assert lines("out.jsonl") == lines("later.jsonl")[10:]
    assert len(cli("list i.db").rows) == 310


@pytest.mark.parametrize("length", [1, 30, 45, 70])
def test_questions_of_any_length_are_kept(cli, save, length):
    cli("dedup -o out.jsonl", save("q.jsonl", records(questions(200, length))))
    assert lines("out.jsonl") == lines("q.jsonl")


@pytest.mark.parametrize(
    ("texts", "count"),
    [
        ([PROMPT] * 200, 1),
        ([PROMPT] + [edited(PROMPT, 2, n) for n in range(200)], 1),
        ([edited(PROMPT, 1, n) for n in range(5)], 1),
        ([PROMPT] + [f"{PROMPT} Reprinted with permission."] * 8, 1),
    ],
    ids=["identical", "scattered edits", "five drafts", "one footer"],
)
def test_copies_are_not_taken_for_a_template(cli, save, texts, count):
    cli("dedup -o out.jsonl", save("in.jsonl", records(texts)))
    assert len(lines("out.jsonl")) == count


@pytest.mark.parametrize("command", ["dedup -o out.jsonl", "add --if-new i.db"])
@pytest.mark.parametrize("option", ["", "--ignore-common"])
@pytest.mark.parametrize(("templates", "size"), [(1, 6), (1, 15), (12, 25), (70, 6)])
def test_few_records_and_small_templates_are_kept(cli, save, command, option, templates, size):
    pairs = itertools.product(range(size), range(templates))
    save("in.jsonl", records(f"{text(('prompt', t), 90)} {text((t, n), 8)}" for n, t in pairs))
    result = cli(f"{command} in.jsonl {option}")
    assert result.rows == []
    assert ("that matched another" in result.stderr) == (not option)
    if command.startswith("dedup"):
        assert lines("out.jsonl") == lines("in.jsonl")
    else:
        assert len(cli("list i.db").rows) == templates * size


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
def test_a_stream_keeps_a_template_and_says_so_before_it_ends(start, next_line, line):
    process = start(line)
    process.stdin.write("".join(f"{json.dumps(r)}\n" for r in records(questions(30))).encode())
    while not (warning := next_line(process.stderr).decode()).startswith("Kept 29 records"):
        assert warning
    assert PROMPT[:100] in warning
    stdout, stderr = process.communicate()
    assert b"that matched" not in stderr
    assert len(stdout.splitlines()) == (30 if line.startswith("dedup") else 0)
    assert process.returncode == 0


@pytest.mark.parametrize("option", ["", "--ignore-common"])
def test_add_if_new_stores_each_question_once(cli, asked, option):
    assert len(cli(f"add i.db q.jsonl --if-new {option}").rows) == 30
    assert len(cli("list i.db").rows) == 300


def test_add_learns_only_for_an_index_with_no_documents(cli, asked, news):
    assert "Added 330" in cli("add i.db q.jsonl --ignore-common").stderr
    assert "330 unchanged" in cli("add i.db q.jsonl --ignore-common").stderr
    assert len(cli("pairs i.db").rows) == 30
    cli("add n.db news.jsonl")
    assert "ignores no boilerplate" in cli("add n.db q.jsonl --ignore-common").stderr


def test_the_shared_text_cannot_control_the_terminal(cli, save):
    save("q.jsonl", records(f"one \x1b[2J {each}" for each in questions(50)))
    assert "one \\x1b[2J" in cli("dedup q.jsonl -o out.jsonl").stderr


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
    for option in "", "--ignore-common":
        cli(f"dedup q.jsonl -o out.jsonl --force {option}")
        assert len(lines("out.jsonl")) == 100


@pytest.mark.parametrize("options", ["", "--index i.db"])
@pytest.mark.parametrize("count", [10, 40])
def test_the_texts_that_are_shown_start_after_the_ignored_prompt(cli, save, options, count):
    save("q.jsonl", records([*questions(count), f"{PROMPT} {text(0, 10)} more"]))
    line = f"dedup q.jsonl -o out.jsonl --dropped d.jsonl --ignore-common {options}"
    summary = cli(line).stderr
    (dropped,) = map(json.loads, lines("d.jsonl"))
    ending = " ".join(text(0, 10).split()[-3:])
    assert (dropped["text"], dropped["kept_text"]) == (f"...{ending} more", f"...{ending}")
    assert f"...{text(0, 10)[:40]}" in summary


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
