"""Files as they were found in public repositories."""

import pytest

from neardex.errors import SourceError
from neardex.sources import read

NO_HEADER = {"header": False, "text_fields": 1}
FLAGS = {"header": "--no-header", "text_fields": "--text-field", "encoding": "--encoding"}


@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("bom_no_header_japanese.csv", 150, NO_HEADER),
        ("semicolon_utterances.csv", 175, {"text_fields": "answer_from_user"}),
        ("no_header_german.csv", 1_379, NO_HEADER),
        ("non_utf8_events.csv", 74, {"text_fields": "Snippet", "encoding": "latin-1"}),
        ("non_utf8_polls.csv", 15, {"encoding": "latin-1"}),
        ("pandas_index_multilingual.csv", 100, {"text_fields": "english"}),
        ("multiline_dialogues.csv", 100, {"text_fields": "dialogue"}),
        ("plain_banking_queries.csv", 3_080, {}),
        ("nested_seed_tasks.jsonl", 175, {"text_fields": ["instruction", "instances[].output"]}),
        ("delta_byte_array.parquet", 1_000, {"text_fields": "c_email_address"}),
        ("delta_encoding_optional_column.parquet", 100, {"text_fields": "c_last_name"}),
    ],
)
def test_real_files_load_and_name_each_option_that_they_need(shared_data, name, rows, options):
    if name.endswith(".parquet"):
        pytest.importorskip("pyarrow")
    path = shared_data / "userfiles" / name
    assert len({id for id, _, _ in read(path, **options)}) == rows
    for left_out in options:
        with pytest.raises(SourceError, match=FLAGS[left_out]):
            list(read(path, **{key: options[key] for key in options if key != left_out}))


def test_papers_without_an_abstract_are_told_apart_by_their_titles(shared_data):
    path = shared_data / "userfiles" / "papers_missing_abstracts.csv"
    texts = [text for _, text, _ in read(path)]
    assert len(texts) == 1_778
    assert len(set(texts)) >= 1_770
