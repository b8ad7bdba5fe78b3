import itertools
import json

import pytest
from writing import edited, text

from neardex import dedup
from neardex.errors import SourceError
from neardex.sources import read

PROMPT = " ".join(f"rule{number}" for number in range(300))
TURNS = [("system", PROMPT), ("Developer", PROMPT), ("user", "Why?"), ("assistant", "Because.")]
STYLES = {
    "text": lambda role, text: {"role": role, "content": text},
    "from and value": lambda role, text: {"from": role, "value": text},
    "parts": lambda role, text: {"role": role, "content": [{"type": "text", "text": text}]},
    "value parts": lambda role, text: {"role": role, "content": [{"type": "text", "value": text}]},
    "string parts": lambda role, text: {"role": role, "parts": [text]},
}


def texts(save, *records, **options):
    path = save("f.jsonl", "\n".join(map(json.dumps, records)))
    return [text for _, text, _ in read(path, **options)]


def chat(*turns):
    return [{"role": role, "content": content} for role, content in turns]


@pytest.mark.parametrize("wrap", ["{}", "[{}]"])
@pytest.mark.parametrize("field", ["messages", "conversations"])
@pytest.mark.parametrize("style", STYLES)
def test_a_chat_is_read_without_its_system_turns(save, wrap, field, style):
    record = {"id": "a", field: [STYLES[style](*turn) for turn in TURNS], "model": "m"}
    reading = read(save("f.json", wrap.format(json.dumps(record))))
    assert list(reading) == [("a", "Why?\nBecause.", {"model": "m"})]
    assert reading.unread == []


def test_chats_are_not_dropped_for_sharing_a_system_prompt(save):
    questions = ["how deep is the lake", "who painted this wall", "how deep is the lake"]
    records = [{"messages": chat(("system", PROMPT), ("user", each))} for each in questions]
    verdicts = dedup(zip("abc", texts(save, *records), strict=True))
    assert [verdict.id for verdict in verdicts if verdict.kept] == ["a", "b"]


def test_tool_calls_and_their_results_are_part_of_the_text(save):
    call = {"id": "random", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    use = {"type": "tool_use", "id": "random", "name": "clock", "input": {"zone": "UTC"}}
    turns = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        *chat(("tool", "rain"), ("assistant", [use]), ("assistant", None)),
    ]
    (read_text,) = texts(save, {"messages": turns})
    assert read_text.startswith('weather\n{"city": "Oslo"}\nrain\nclock\n{"zone": "UTC"}\n')


def with_part(part):
    return lambda name: ({}, {"content": [part(name)]})


ATTACHMENTS = {
    "image": with_part(lambda name: {"type": "image_url", "image_url": {"url": name}}),
    "audio": with_part(lambda name: {"type": "input_audio", "input_audio": {"data": name}}),
    "image with a caption": with_part(lambda name: {"text": "A photo", "image": name}),
    "tool use": with_part(lambda name: {"name": "look", "input": {"at": name}}),
    "tool call as text": with_part(lambda name: {"type": "tool_call", "value": f'["{name}"]'}),
    "tool call": lambda name: (
        {},
        {"tool_calls": [{"function": {"name": "look", "arguments": f'{{"at": "{name}"}}'}}]},
    ),
    "in a turn": lambda name: ({}, {"content": "Look", "images": [name]}),
    "in a system turn": lambda name: ({}, {"role": "system", "content": [{"image": name}]}),
    "beside the chat": lambda name: ({"image": name}, {}),
}


def about(name, question, answer, kind="image"):
    fields, turn = ATTACHMENTS[kind](name)
    turns = [*chat(("user", question)), {"role": "assistant", **turn}, *chat(("assistant", answer))]
    return {"messages": turns, **fields}


def kept(all_texts, **settings):
    documents = ((str(n), each) for n, each in enumerate(all_texts))
    return [verdict.position for verdict in dedup(documents, **settings) if verdict.kept]


@pytest.mark.parametrize("kind", ATTACHMENTS)
def test_long_chats_match_only_if_their_attachments_are_the_same(save, kind):
    records = [about(name, PROMPT, text(1, 200), kind) for name in ("a.png", "b.png", "a.png")]
    records.append(about("b.png", PROMPT.upper(), edited(text(1, 200), 2), kind))
    assert kept(texts(save, *records)) == [0, 1]


@pytest.mark.parametrize("question", ["Describe", "".join(map(chr, range(0x4E00, 0x5000)))])
def test_many_chats_that_differ_only_in_an_image_are_all_kept(save, question):
    records = [about(f"{n}.png", question, "") for n in range(100)]
    assert len(kept(texts(save, *records))) == 100


def test_one_image_does_not_make_different_chats_match_once_their_prompt_is_ignored(save):
    said = itertools.product([text(1, 8), text(2, 8)], [text(3, 8), text(4, 8)])
    records = [about("a.png", f"{PROMPT} {question}", answer) for question, answer in said]
    assert len(kept(texts(save, *records), ignore=PROMPT)) == 4


def test_the_images_beside_a_chat_count_in_parquet(save):
    turns = chat(("user", PROMPT))
    records = [{"messages": turns, "images": [{"bytes": data}]} for data in (b"1", b"2", b"1")]
    table = pytest.importorskip("pyarrow").Table.from_pylist(records)
    pytest.importorskip("pyarrow.parquet").write_table(table, "f.parquet")
    assert kept(each for _, each, _ in read("f.parquet", metadata_fields=[])) == [0, 1]


def test_any_field_can_be_named_as_a_chat_and_a_path_takes_every_turn(save):
    record = {"chosen": chat(("system", "s"), ("user", "u"))}
    assert texts(save, record, text_fields=["chosen"]) == ["u"]
    assert texts(save, record, text_fields=["chosen[].content"]) == ["s\nu"]


def test_a_usual_text_field_comes_before_a_chat(save):
    assert texts(save, {"text": "t", "messages": chat(("user", "u"))}) == ["t"]


def test_an_export_of_separate_messages_is_not_one_chat(save):
    with pytest.raises(SourceError, match=r"jq -c '.messages\[\]'"):
        texts(save, {"messages": [{"from": "Ann", "text": "a"}, {"from": "Bo", "text": "b"}]})


def test_a_path_can_take_every_part_of_every_turn(save):
    record = {"messages": chat(("user", [{"text": "a"}, {"text": "b"}]), ("tool", None))}
    assert texts(save, record, text_fields=["messages[].content[].text"]) == ["a\nb"]


@pytest.mark.parametrize("style", STYLES)
def test_a_chat_in_parquet_is_read_the_same_way(save, style):
    record = {"id": "a", "messages": [STYLES[style](*turn) for turn in TURNS]}
    table = pytest.importorskip("pyarrow").Table.from_pylist([record])
    pytest.importorskip("pyarrow.parquet").write_table(table, "f.parquet")
    assert list(read("f.parquet")) == [("a", "Why?\nBecause.", None)]


@pytest.mark.parametrize("key", ["reasoning_content", "reasoning"])
def test_chats_that_differ_only_in_their_reasoning_are_kept(save, key):
    turns = chat(("user", text(1, 300)), ("assistant", text(2, 300)))
    records = [{"messages": [turns[0], turns[1] | {key: text(n, 20)}]} for n in (3, 4, 3)]
    assert texts(save, *records)[1] == f"{text(1, 300)}\n{text(2, 300)}\n{text(4, 20)}"
    assert [verdict.kept for verdict in dedup(read("f.jsonl"))] == [True, True, False]
