import os
from pathlib import Path

import pytest
from writing import edited, text

from neardex import Index, Settings


def test_a_rerun_adds_only_what_is_missing(cli, news):
    assert "Added 5 documents." in cli("add n.db news.jsonl").stderr
    again = cli("add n.db news.jsonl")
    assert "Added 0 documents, 5 unchanged" in again.stderr
    assert again.stdout == ""
    assert cli("add n.db news.jsonl --quiet").stderr == ""


def test_a_changed_document_needs_replace(cli, ids, news, save):
    cli("add n.db news.jsonl")
    save("more.jsonl", [{"id": "f", "text": text(6)}, {"id": "e", "text": text(7)}])
    error = cli("add n.db more.jsonl", status=1).stderr
    assert "more.jsonl, line 2: The id 'e'" in error
    assert "--replace" in error
    assert "1 document was committed" in error
    assert "1 replaced" in cli("add n.db more.jsonl --replace").stderr
    assert ids(f"query n.db --text '{text(7)}'") == ["e"]


def test_a_bad_record_stops_the_run_unless_it_is_to_be_skipped(cli, ids, save):
    save("f.jsonl", '{"id":"a","text":"x"}\n{oops\n{"id":"a","text":"y"}\n{"id":"b","text":"z"}\n')
    error = cli("add n.db f.jsonl", status=1).stderr
    assert "f.jsonl, line 2" in error
    assert "1 document was committed" in error
    notes = cli("add n.db f.jsonl --skip-bad --quiet").stderr
    assert all(part in notes for part in ("line 2", "line 3", "2 bad records skipped"))
    assert ids("list n.db") == ["a", "b"]


def test_if_new_leaves_out_near_copies_and_lists_them(cli, ids, news):
    result = cli("add n.db news.jsonl --if-new")
    assert [(row["id"], row["kept"]) for row in result.rows] == [("b", "a"), ("d", "c")]
    assert "Added 3 documents, 2 dropped" in result.stderr
    assert ids("list n.db") == ["a", "c", "e"]


def test_one_command_keeps_a_folder_in_step_from_any_directory(cli, ids, save, monkeypatch):
    for seed, name in enumerate(["same", "changed", "gone"]):
        save(f"essays/{name}.txt", text(seed))
    cli("add n.db essays")
    save("essays/changed.txt", text(8))
    save("essays/sub/new.txt", text(9))
    os.remove("essays/gone.txt")
    monkeypatch.chdir("essays")
    assert "Added 1 document, 1 replaced, 1 unchanged." in cli("add ../n.db . --replace").stderr
    assert "1 removed" in cli("add ../n.db . --replace --remove-missing").stderr
    assert ids("list ../n.db") == ["essays/same.txt", "essays/changed.txt", "essays/sub/new.txt"]


def test_a_renamed_file_is_not_dropped_for_its_old_self(cli, ids, save):
    save("essays/old.txt", text(1))
    cli("add n.db essays")
    os.rename("essays/old.txt", "essays/new.txt")
    cli("add n.db essays --if-new --remove-missing")
    assert ids("list n.db") == ["essays/new.txt"]


def test_unread_files_are_named_and_the_index_is_never_input(cli, save):
    save("a.txt", text(1))
    save("empty.txt", "")
    save("photo.png", b"\x89PNG")
    cli("add n.db .")
    notes = cli("add n.db . --quiet").stderr
    assert all(part in notes for part in ("photo.png", "1 file not read", "1 document had no"))
    assert "n.db" not in notes
    assert "cannot be an input" in cli("add n.db n.db", status=1).stderr


def test_ids_come_back_as_they_were_typed(cli, ids, save):
    url = "https://user:x@example.org/a?b=1&c=%20"
    typed = ["0", '"007"', "1234567890123456789", f'"{url}"']
    save("f.jsonl", "".join(f'{{"id": {id}, "text": "same text"}}\n' for id in typed))
    cli("add n.db f.jsonl")
    assert ids("query n.db --text 'same text'") == ["0", "007", "1234567890123456789", url]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("add n.db missing.jsonl", 1),
        ("add n.db news.jsonl --text-field story", 1),
        ("add n.db news.jsonl --treshold 0.5", 2),
        ("add n.db news.jsonl --threshold 80", 2),
        ("add n.db news.jsonl --threshold nan", 2),
        ("add n.db news.jsonl --num-hashes 5000", 2),
        ("add n.db news.jsonl --bands 5", 2),
        ("add n.db news.jsonl --if-new --scheduler tcp://127.0.0.1:1", 2),
        ("add n.db news.jsonl --exact", 2),
        ("add n.db news.jsonl --encoding utf-9", 2),
        ("add n.db news.jsonl --stop-words missing.txt", 1),
        ("add no/folder.db news.jsonl", 1),
        ("init n.db --unit line", 2),
    ],
)
def test_a_wrong_start_leaves_no_index(cli, news, line, status):
    assert cli(line, status=status).stderr.startswith("Error: ")
    assert os.listdir() == ["news.jsonl"]


def test_a_setting_that_conflicts_names_both_values_and_writes_nothing(cli, news):
    cli("init n.db --seed 7 --store-text")
    before = Path("n.db").read_bytes()
    error = cli("add n.db news.jsonl --seed 8", status=1).stderr
    assert "seed=7" in error
    assert "seed=8" in error
    assert Path("n.db").read_bytes() == before
    cli("add n.db news.jsonl")
    assert "already exists" in cli("init n.db").stderr


def test_every_setting_is_a_flag_of_the_same_name(cli, save):
    save("symbols.txt", "- '\n".encode("utf-16"))
    save("words.txt", "the\r\n\r\nof\r\n")
    save("prompt.txt", "Write an essay.")
    cli(
        "init n.db --threshold 0.6 --num-hashes 64 --k 4 --seed 2 --bands 16 --rows 4 --unit char"
        " --stop-symbols symbols.txt --stop-words words.txt --ignore prompt.txt --bag --store-text"
        " --passages --passage-words 7 --journal delete --timeout 1 --threads 1 --cache-mb 1"
    )
    with Index("n.db") as index:
        assert index.settings == Settings(
            threshold=0.6, num_hashes=64, k=4, seed=2, bands=16, rows=4, unit="char",
            stop_symbols="'-", stop_words=("of", "the"), ignore=("Write an essay.",), bag=True,
            store_text=True, passages=True, passage_words=7,
        )  # fmt: skip
    help = cli("init --help-all").stdout
    assert all(
        f"--{name.replace('_', '-')} " in help for name in Settings.from_options({}).as_dict()
    )


def test_a_held_lock_is_waited_for_as_long_as_asked(cli, news):
    with Index("n.db") as index, index.transaction():
        assert "lock" in cli("add n.db news.jsonl --timeout 0.05", status=1).stderr


def test_the_main_job_is_the_same_on_each_database(cli, ids, news, location):
    cli(f"add {location} news.jsonl")
    assert ids(f"query {location} --text '{edited(news['e'], 1)}'") == ["e"]
    assert cli(f"info {location}").rows[0]["documents"] == 5


@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("bom_no_header_japanese.csv", 150, ["--no-header", "--text-field 1"]),
        ("semicolon_utterances.csv", 175, ["--text-field answer_from_user"]),
        ("no_header_german.csv", 1_379, ["--no-header", "--text-field 1"]),
        ("non_utf8_events.csv", 74, ["--text-field Snippet", "--encoding latin-1"]),
        ("non_utf8_polls.csv", 15, ["--encoding latin-1"]),
        ("pandas_index_multilingual.csv", 100, ["--text-field english"]),
        ("multiline_dialogues.csv", 100, ["--text-field dialogue"]),
        ("plain_banking_queries.csv", 3_080, []),
        ("nested_seed_tasks.jsonl", 175, ["--text-field instruction"]),
        ("delta_byte_array.parquet", 1_000, ["--text-field c_email_address"]),
        ("delta_encoding_optional_column.parquet", 100, ["--text-field c_last_name"]),
    ],
)
def test_real_files_are_added_and_ask_for_their_options(cli, shared_data, name, rows, options):
    if name.endswith(".parquet"):
        pytest.importorskip("pyarrow")
    path = shared_data / "userfiles" / name
    for needed in options:
        others = " ".join(option for option in options if option != needed)
        assert needed.split()[0] in cli(f"add :memory: {others}", path, status=1).stderr
    assert f"holds {rows:,}." in cli(f"add :memory: {' '.join(options)}", path).stderr


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.csv", "\ufeffExport\r\n\r\nID;Text\r\n007;one two three\r\n;\r\n".encode()),
        ("f.tsv", "id\ttext\r007\tone two three\r".encode("utf-16")),
        ("f.jsonl", b'\xef\xbb\xbf\r\n{"ID": "007", "Text": "one two three"}\r\n\r\n'),
        ("f.json", b'[\n {"id": "007",\n  "body": "one two three"}\n]'),
    ],
)
def test_a_file_is_read_however_it_was_saved_and_from_a_pipe_too(cli, ids, save, name, content):
    cli("add file.db", save(name, content))
    cli("add pipe.db -", stdin=content)
    for index in ("file.db", "pipe.db"):
        assert ids(f"query {index} --text 'one two three'") == ["007"]


def test_a_sheet_is_chosen_by_name(cli, ids):
    book = pytest.importorskip("openpyxl").Workbook()
    sheet = book.create_sheet("Answers")
    for row in (["Survey"], [], ["ID", "Text"], ["007", "one two three"]):
        sheet.append(row)
    book.save("f.xlsx")
    cli("add n.db f.xlsx --sheet Answers")
    assert ids("list n.db") == ["007"]


def test_a_huge_cell_loads_and_an_unclosed_quote_names_its_line(cli, ids, save):
    cli("add n.db", save("big.csv", 'id,text\nbig,"' + "a line of text\n" * 700_000 + '"\n'))
    assert ids("list n.db") == ["big"]
    save("open.csv", 'id,text\n1,fine\n2,"never closed\n3,lost\n')
    assert "open.csv, line 3" in cli("add n.db open.csv", status=1).stderr


def test_a_forgotten_index_does_not_make_one_of_an_empty_source(cli, news, save):
    save("empty.jsonl", "")
    assert "Name the index first" in cli("add empty.jsonl news.jsonl", status=2).stderr
    assert Path("empty.jsonl").read_bytes() == b""


def test_remove_missing_needs_a_folder(cli, news):
    assert "no SOURCE is a folder" in cli("add n.db news.jsonl --remove-missing", status=2).stderr
    assert not os.path.exists("n.db")


@pytest.mark.parametrize("options", ["", "--glob *.txt"])
def test_the_last_document_to_leave_a_folder_is_removed(cli, ids, save, options):
    save("docs/a.txt", text(1))
    save("docs/logo.png", b"\0")
    cli(f"add n.db docs {options}")
    os.unlink("docs/a.txt")
    assert "1 removed" in cli(f"add n.db docs --remove-missing {options}").stderr
    assert ids("list n.db") == []
