"""The job drops a record only if each of its parts matches, and it fills no template."""

import gzip
import itertools
import json
import random
import warnings

import pandas as pd
import pytest
from typer.testing import CliRunner
from writing import edited, shingle_set, text, true_jaccard

import neardex
from neardex import FLUSH, Index, InvalidValueError, frames
from neardex.cli.app import app
from neardex.jobs.confirm import is_prose
from neardex.sources import read

PROMPT = text("prompt", 200)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, records):
    with open(name, "w") as file:
        file.writelines(f"{json.dumps(record)}\n" for record in records)
    return name


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def kept_by_command(records, *options):
    result = run("dedup", save("in.jsonl", records), "-o", "-", *options)
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def chat(*turns):
    roles = itertools.cycle(["user", "assistant"])
    return {"messages": [{"role": next(roles), "content": turn} for turn in turns]}


def questions_about_passages():
    """Two questions about each passage, which are too few for a template, and some repeats."""
    records = [
        {"context": text(("passage", n // 2), 120), "question": text(("question", n), 9)}
        for n in range(60)
    ]
    return records, records + [
        {**each, "question": each["question"].upper()} for each in records[:9]
    ]


def test_every_interface_keeps_different_questions_about_one_passage():
    distinct, records = questions_about_passages()
    kept, summary = kept_by_command(records, "--text-field", "context", "--text-field", "question")
    assert kept == distinct
    assert 'Kept 30 records that matched another, but not in "question"' in summary
    with pytest.warns(UserWarning, match='Kept 30 records .* "question"'):
        frame = frames.drop_duplicates(pd.DataFrame(records), ["context", "question"])
    assert frame.to_dict("records") == distinct
    with pytest.warns(UserWarning, match="Kept 30 records"):
        verdicts = list(neardex.dedup(read("in.jsonl", text_fields=["context", "question"])))
    assert [each.kept for each in verdicts] == [True] * 60 + [False] * 9
    assert [each.match.id for each in verdicts[60:]] == [each.id for each in verdicts[:9]]


def test_the_turns_of_a_chat_are_its_parts():
    distinct, records = (
        [chat(each["context"], "Go on.", each["question"]) for each in some]
        for some in questions_about_passages()
    )
    assert kept_by_command(records)[0] == distinct
    assert frames.drop_duplicates(pd.DataFrame(records), "messages").index.tolist() == [*range(60)]


def test_different_questions_in_the_same_turn_as_their_passage_are_kept():
    questions = ["Is this about ferries?", "Does the author warn of it?", "is this about\nferries?"]
    chats = [chat(f"{text(1, 150)}.\n\n{question}", "yes") for question in questions]
    assert kept_by_command(chats)[0] == chats[:2]


@pytest.mark.seeded
@pytest.mark.parametrize("seed", range(3))
def test_a_dropped_record_matches_its_kept_one_in_every_part(seed):
    rng = random.Random(seed)
    records = [
        {
            "a": edited(text(("a", rng.randrange(8)), 80), rng.randrange(3), n),
            "b": edited(text(("b", rng.randrange(2)), 12), rng.randrange(2), n),
        }
        for n in range(150)
    ]
    found = frames.duplicates(pd.DataFrame(records), ["a", "b"], exact=True, ignore_common=False)
    assert 10 < found.duplicate.sum() < 140
    for row, kept in enumerate(found.kept_row):
        assert not found.duplicate[kept]
        for name in "ab":
            sets = (shingle_set(records[each][name].split()) for each in (row, kept))
            assert true_jaccard(*sets) >= 0.7
    kept_records = [json.dumps(records[row]) for row in found.index[~found.duplicate]]
    assert len(set(kept_records)) == len(kept_records)


def test_other_fields_of_prose_count_only_if_the_text_field_was_guessed():
    body = "A crate holds 9 red pears and 4 green pears"
    records = [
        {"body": body, "question": "How many pears are there altogether?", "url": "a/b/c/d/e"},
        {"body": body, "question": "How many more are red?", "url": "f/g/h/i/j"},
        {"body": body, "question": "How many more are red?", "url": "k/l/m/n/o"},
    ]
    kept, summary = kept_by_command(records)
    assert kept == records[:2]
    assert '"question"' in summary and "--text-field" in summary
    assert kept_by_command(records, "--text-field", "body")[0] == records[:1]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("Storm closes the harbour", True),
        ("What is 7 + 5?", True),
        ("港口因风暴而关闭了两天", True),
        ("Mon, 4 Jan 2027 10:00:00 GMT", False),
        ("https://example.com/storm-closes-the-harbour?page=2", False),
        ("wire", False),
    ],
)
def test_prose_is_a_question_or_four_words(value, expected):
    assert is_prose(value) is expected


def test_parts_are_confirmed_against_an_index_that_stores_no_texts():
    records, _ = questions_about_passages()
    fields = ["--text-field", "context", "--text-field", "question"]
    run("add", "i.db", save("monday.jsonl", records[::2]), "--if-new", *fields)
    copies = [{**each, "context": edited(each["context"], 1)} for each in records[::2]]
    result = run("add", "i.db", save("tuesday.jsonl", records[1::2] + copies), "--if-new", *fields)
    assert [json.loads(line)["source"] for line in result.stdout.splitlines()] == [
        f"tuesday.jsonl, line {line}" for line in range(31, 61)
    ]
    with Index("i.db") as index:
        assert len(index) == 60


def bills():
    return [
        f"{text('terms', 90)} Amount due for month {month}: {17 * month} euros. {text('small', 90)}"
        for month in range(1, 13)
    ]


@pytest.mark.parametrize("make", [list, iter, pd.Series])
@pytest.mark.parametrize("texts", [bills(), [f"{PROMPT} {text(n, 7)}" for n in range(2500)]])
def test_fillings_of_one_template_are_kept_and_their_repeats_are_not(make, texts):
    with pytest.warns(UserWarning, match=rf"Kept {len(texts) - 1:,} records .*ignore_common"):
        verdicts = list(neardex.dedup(make(texts + texts[:5])))
    assert [each.match and each.match.id for each in verdicts] == [None] * len(texts) + [*range(5)]
    with warnings.catch_warnings(action="error"):
        assert sum(each.kept for each in neardex.dedup(make(texts), ignore_common=False)) == 1


def test_a_slow_stream_remembers_its_templates_and_what_it_has_kept():
    texts = [f"{PROMPT} {text(n % 20, 7)}" for n in range(40)]
    stream = (item for each in texts for item in (each, FLUSH))
    kept = [each.id for each in neardex.dedup(stream) if each.kept]
    # Until three have matched, nothing shows a template. Those two are kept when they come again.
    assert kept == [0, *range(3, 20), 21, 22]


def test_an_endless_iterator_is_answered(monkeypatch):
    monkeypatch.setattr("neardex.jobs.stretches.STRETCH_RECORDS", 100)
    verdicts = neardex.dedup(f"{PROMPT} {text(n % 500, 7)}" for n in itertools.count())
    assert sum(each.kept for each in itertools.islice(verdicts, 2000)) == 500


@pytest.mark.parametrize("against", ["file", "index of questions"])
@pytest.mark.parametrize("instruction", ["a turn", "in the question", None])
def test_a_test_question_with_another_answer_is_dropped_and_no_clean_row_is(against, instruction):
    def example(n, answer):
        question, answer = text(("question", n), 15), text((answer, n), 40)
        if instruction == "a turn":
            return chat(PROMPT, "I will.", question, answer)
        return chat(f"{PROMPT} {question}" if instruction else question, answer)

    test = [example(n, "right") for n in range(30)]
    clean = [example(n, "right") for n in range(30, 90)]
    reference = save("test.jsonl", test)
    if against != "file":
        asked = [{"text": each["messages"][-2]["content"]} for each in test]
        run("add", reference := "test.db", save("asked.jsonl", asked), "--ignore-common")
    train = [example(n, "other") for n in range(30)] + clean + test[:3]
    kept, summary = kept_by_command(train, "--against", reference, "--against-only")
    assert kept == clean
    assert "33 matched --against" in summary


@pytest.mark.parametrize("size", [3, 4, 5])
def test_the_instruction_of_a_small_test_set_is_not_quoted_from_it(size):
    rows = [chat(f"{text('task', 25)}\n{text(n, 10)}", text(("a", n), 30)) for n in range(40)]
    options = ["--against", save("test.jsonl", rows[:size]), "--measure", "containment"]
    kept, summary = kept_by_command(rows[1:], *options, "--against-only")
    assert kept == rows[size:]
    assert "Ignored 1 passage" in summary and text("task", 25) in summary


def test_a_short_part_is_no_leak():
    test = pd.DataFrame({"question": [text(1, 20)], "answer": ["It is 54."]})
    train = pd.DataFrame({"question": [text(1, 20), text(2, 20)], "answer": ["No.", "It is 54."]})
    kept = frames.drop_duplicates(train, ["question", "answer"], against=test)
    assert kept.index.tolist() == [1]


def test_many_rows_that_quote_one_test_record_are_all_dropped():
    train = [f"{PROMPT} {text(n, 10)}" for n in range(20)]
    assert not any(each.kept for each in neardex.dedup(train, against=[PROMPT, text(1)]))


@pytest.mark.parametrize("against", [[], [""], pd.DataFrame({"text": []})], ids=str)
def test_an_empty_reference_is_an_error(against):
    with pytest.raises(InvalidValueError, match="against holds no text"):
        frames.drop_duplicates(pd.DataFrame({"text": [text(1)]}), "text", against=against)


def test_real_questions_about_shared_passages_are_kept(shared_data):
    with gzip.open(shared_data / "userfiles" / "xquad_questions.jsonl.gz", "rt") as file:
        records = list(map(json.loads, file))
    fields = [f"--text-field={name}" for name in ("context", "question", "answer")]
    assert len(kept_by_command(records, *fields)[0]) >= 1185
    chats = [chat(f"{each['context']}\n{each['question']}", each["answer"]) for each in records]
    assert len(kept_by_command(chats)[0]) >= 1170


def test_real_problems_that_differ_only_in_their_question_are_kept(shared_data):
    summary = run("dedup", shared_data / "userfiles" / "svamp_problems.json", "--dry-run").stderr
    assert "and drop 0." in summary
