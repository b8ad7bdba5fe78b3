import json

import pytest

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
    assert texts(save, {"messages": turns}) == [
        'weather\n{"city": "Oslo"}\nrain\nclock\n{"zone": "UTC"}'
    ]


def test_chats_about_different_images_have_different_texts(save):
    def about(url):
        parts = [{"type": "text", "text": "Describe"}, {"type": "image_url", "image_url": url}]
        return {"messages": chat(("user", parts))}

    first, second, third = texts(save, about("a.png"), about("b.png"), about("a.png"))
    assert first == third != second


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
