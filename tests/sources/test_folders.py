import gzip
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from neardex.errors import InvalidTypeError, SourceError
from neardex.sources import index_files, is_whole_file, read


def ids(*sources, **options):
    return [id for id, _, _ in read(*sources, base=".", **options)]


def test_a_folder_is_read_recursively_in_order_and_each_file_once(save):
    for name in "docs/b.md", "docs/a/z.TXT", "docs/LICENSE":
        save(name, "words")
    save("docs/c.jsonl", '{"id": "record", "text": "t"}')
    assert ids("docs", "./docs/b.md") == ["docs/LICENSE", "docs/a/z.TXT", "docs/b.md", "record"]
    assert [is_whole_file(metadata) for _, _, metadata in read("docs")] == [True] * 3 + [False]


def test_a_files_id_does_not_depend_on_the_working_directory(save, tmp_path, monkeypatch):
    save("docs/a.txt", "words")
    os.symlink("docs", "link")
    monkeypatch.chdir("docs")
    for source in ".", "a.txt", "../link", tmp_path / "docs":
        assert [id for id, _, _ in read(source, base=tmp_path / "db")] == ["../docs/a.txt"]
        assert [id for id, _, _ in read(source)] == [(tmp_path / "docs/a.txt").as_posix()]


@pytest.mark.parametrize(
    ("glob", "names"),
    [
        ("*.md", ["a.md", "sub/b.md"]),
        ("**/*.MD", ["a.md", "sub/b.md"]),
        ("sub/*", ["sub/b.md", "sub/c.py"]),
        (["a.*", "*.py"], ["a.md", "sub/c.py"]),
    ],
)
def test_a_glob_chooses_files_even_of_unknown_types(save, glob, names):
    for name in "a.md", "sub/b.md", "sub/c.py":
        save(f"docs/{name}", "words")
    assert ids("docs", glob=glob) == [f"docs/{name}" for name in names]


def test_every_file_not_read_is_named_with_its_reason(save):
    reasons = {
        save("docs/.git/config", "x").removesuffix("/config"): "hidden",
        save("docs/blob", b"\x7fELF\0rest of it"): "binary",
        save("docs/latin.txt", b"caf\xe9"): "--encoding",
        save("docs/package.json", '{"name": "x"}'): 'no "text" field',
        save("docs/photo.jpg", b"\xff\xd8"): "unknown type",
        save("docs/prices.csv", "item,price\ntea,1\n"): "--text-field",
        save("docs/_SUCCESS", ""): "empty",
        "docs/broken.txt": "no such file",
        "docs/loop": "link to a folder",
        "docs/pipe.txt": "not a regular file",
    }
    os.symlink("nowhere", "docs/broken.txt")
    os.symlink(".", "docs/loop")
    os.mkfifo("docs/pipe.txt")
    save("docs/good.txt", "words")
    heard = []
    reading = read("docs", on_unread=heard.append)
    assert len(list(reading)) == 1
    assert heard == reading.unread
    assert {file for file, reason in reading.unread if reasons[file] in reason} == set(reasons)


def test_a_wrong_source_is_an_error_before_anything_is_read(save):
    with pytest.raises(SourceError, match=r"^typo\.csv: no such file"):
        read(save("a.txt", "words"), "typo.csv")
    with pytest.raises(InvalidTypeError, match=r"read\(\*paths\)"):
        read(["a.txt"])


def test_excluded_files_are_never_input_under_any_name(save):
    save("docs/a.txt", "words")
    os.link(save("docs/index.txt", "stands for the index"), "docs/alias.txt")
    save("docs/index.txt-wal", "its log")
    exclude = index_files("docs/index.txt")
    reading = read("docs", exclude=exclude)
    assert (len(list(reading)), reading.unread) == (1, [])
    with pytest.raises(SourceError, match="cannot be an input"):
        read("docs/alias.txt", exclude=exclude)


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize("name", ["index", "index.txt", "index.db"])
def test_reading_the_folder_of_an_open_database_leaves_its_locks_alone(save, name, journal):
    save("a.txt", "words")
    with closing(sqlite3.connect(name, isolation_level=None)) as database:
        database.executescript(f"PRAGMA journal_mode={journal}; CREATE TABLE t(x); BEGIN IMMEDIATE")
        assert ids(".") == ids(".", glob="*") == ["a.txt"]
        with pytest.raises(SourceError, match="SQLite database"):
            ids(name)
        rival = f"import sqlite3; sqlite3.connect({name!r}, timeout=0).execute('BEGIN IMMEDIATE')"
        result = subprocess.run([sys.executable, "-S", "-c", rival], capture_output=True, text=True)
    assert "database is locked" in result.stderr


def test_only_whole_files_that_left_the_folder_are_gone(save, index):
    for name in "stays.txt", "left.txt", "sub/left.md", "spoilt.txt":
        save(f"docs/{name}", "words")
    save("docs2/left.txt", "words")
    save("docs/r.jsonl", '{"id": "docs/looks-like-a-file.txt", "text": "t"}')
    index.add_many(read("docs", "docs2", base="."))
    for path in "docs/left.txt", "docs/sub/left.md", "docs2/left.txt":
        os.remove(path)
    save("docs/spoilt.txt", b"\xff")
    assert read("docs", base=".").gone(index) == ["docs/left.txt", "docs/sub/left.md"]
    assert read("docs", base=".", glob="*.md").gone(index) == ["docs/sub/left.md"]


@pytest.mark.parametrize("suffix", ["txt", "txt.gz", "html", "eml"])
def test_an_encoding_named_for_one_file_does_not_garble_the_utf8_files(save, suffix):
    pytest.importorskip("selectolax")
    essay = "Les élèves “étudièrent” déjà"
    content = f"From: a\n\n{essay}" if suffix == "eml" else essay
    pack = gzip.compress if suffix.endswith("gz") else bytes
    paths = [save(f"docs/{e}.{suffix}", pack(content.encode(e))) for e in ("cp1252", "utf-8")]
    with pytest.raises(SourceError, match=r"utf-8.*is UTF-8, which --encoding cp1252 would garble"):
        list(read(*paths, encoding="cp1252"))
    for encoding, unread in ("cp1252", paths[1]), (None, paths[0]):
        reading = read("docs", encoding=encoding)
        assert [text for _, text, _ in reading] == [essay]
        assert [each.file for each in reading.unread] == [unread]


def test_an_encoding_is_obeyed_for_a_file_that_is_named_alone(save):
    assert [text for _, text, _ in read(save("a.txt", "café"), encoding="cp1252")] == ["cafÃ©"]


@pytest.mark.parametrize("sources", [("docs", "docs/Essay v1.2"), ("docs/Essay v1.2", "docs")])
def test_the_advice_for_a_file_of_unknown_type_reads_it_and_the_others(save, sources):
    save("docs/Essay v1.2", "first")
    save("docs/other.txt", "second")
    reading = read("docs")
    assert len(list(reading)) == 1
    assert "name it as a further source" in reading.unread[0].reason
    reading = read(*sources)
    assert ([text for _, text, _ in reading], reading.unread) == (["first", "second"], [])


def test_a_file_is_not_called_a_database_for_its_name_alone(save):
    save("docs/Thumbs.db", b"\xd0\xcf\x11\xe0")
    reading = read("docs")
    assert list(reading) == []
    assert reading.unread[0].reason.startswith("ends in .db")
