import contextlib
import gzip
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest

from neardex.errors import InvalidValueError, SourceError, StorageError
from neardex.ingest.disk_list import DiskList
from neardex.sources import read


def dedup(*sources, output, overwrite=False, **options):
    """Keeps every record whose text is not "drop"."""
    reading = read(*sources, **options)
    with reading.writer(output, overwrite=overwrite) as writer:
        writer.write(text != "drop" for _, text, _ in reading)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "before", "dropped", "after"),
    [
        ("f.jsonl", '{ "text":"é", "n":1.50 }\r\n', '{"text": "drop"}\n', r'{"text": "\u00e9"}'),
        ("f.json", '[\n  {"text": "é"},', '\n  {"text": "drop"},', '\n  {"text": "b"}\n]\n'),
        ("f.json", "[", '{"text": "drop"}', "]\n"),
        ("f.csv", 'Title\r\n"id";text\r\n"1";"é\nb"\r\n', "2;drop\r\n", '3;"c"\r\n'),
        ("f.tsv", "id\ttext\n", "1\tdrop\n", ""),
        ("f.csv", "id,text\n", "", ""),
        ("f.txt", "é \r\n", "drop\n", "last"),
    ],
)
def test_kept_records_are_written_byte_for_byte(save, encoding, name, before, dropped, after):
    save(name, (before + dropped + after).encode(encoding))
    named = encoding if encoding == "cp1252" else None
    dedup(name, output=f"out-{name}", lines=name == "f.txt", encoding=named)
    assert Path(f"out-{name}").read_bytes() == (before + after).encode(encoding)


def test_several_files_share_one_header_and_the_output_is_compressed_by_suffix(save):
    dedup(save("a.csv", "id,text\n1,a"), save("b.csv", "id,text\n2,b\n"), output="out.csv.gz")
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == b"id,text\n1,a\n2,b\n"


def test_verdicts_may_come_late_and_in_any_portions(save, tiny_chunks):
    reading = read(save("f.txt", "".join(f"{n}\n" for n in range(20))), lines=True)
    with reading.writer("out.txt") as writer:
        verdicts = [int(text) % 3 == 0 for _, text, _ in reading]
        for start in range(0, 20, 7):
            writer.write(verdicts[start : start + 7])
        with pytest.raises(InvalidValueError, match="more verdicts"):
            writer.write([True])
    assert Path("out.txt").read_text().split() == [str(n) for n in range(0, 20, 3)]


def test_skipped_records_are_left_out(save, stdin, capfdbinary):
    stdin(b'{"text": "a"}\nbroken\n{"text": "b"}\n')
    dedup("-", output="-", on_bad=lambda error: None)
    assert capfdbinary.readouterr().out == b'{"text": "a"}\n{"text": "b"}\n'


def test_whole_files_are_copied_to_a_folder_or_listed_in_a_file(save):
    for name, text in {"a.txt": "one", "b.txt": "drop", "sub/c.md": "two"}.items():
        save(f"docs/{name}", text)
    dedup("docs", output="clean")
    assert {str(path): path.read_text() for path in Path("clean").rglob("*.*")} == {
        "clean/a.txt": "one",
        "clean/sub/c.md": "two",
    }
    dedup("docs", output="kept.txt")
    assert Path("kept.txt").read_text() == "docs/a.txt\ndocs/sub/c.md\n"


def test_overwriting_a_folder_deletes_nothing_else_in_it(save):
    save("docs/a.txt", "new")
    save("clean/a.txt", "old")
    save("clean/mine.txt", "mine")
    dedup("docs", output="clean", overwrite=True)
    assert [path.read_text() for path in sorted(Path("clean").iterdir())] == ["new", "mine"]


def test_a_failed_run_leaves_the_old_output_and_no_litter(save):
    save("out.jsonl", "old")
    with pytest.raises(SourceError, match="line 2"):
        dedup(save("f.jsonl", '{"text": "a"}\nbroken\n'), output="out.jsonl", overwrite=True)
    assert (sorted(os.listdir()), Path("out.jsonl").read_text()) == (
        ["f.jsonl", "out.jsonl"],
        "old",
    )


def test_no_input_gives_an_empty_output(save):
    dedup(save("f.jsonl", ""), output="out.jsonl")
    assert Path("out.jsonl").read_bytes() == b""


@pytest.mark.parametrize(
    ("sources", "output", "overwrite", "message"),
    [
        (["a.csv"], "a.csv", True, "an input"),
        (["docs"], ".", True, "an input"),
        (["a.csv"], "b.csv", False, "--force"),
        (["a.csv"], "out.parquet", False, "another format"),
        (["a.csv"], "nowhere/out.csv", False, "folder of nowhere/out.csv does not exist"),
        (["a.csv"], "n" * 300, False, "cannot be written"),
        (["docs"], "docs/d.txt", True, "an input"),
        (["docs"], "out.jsonl", False, "a folder to copy"),
        (["a.csv", "c.jsonl"], "out", False, "differ in format"),
        (["a.csv", "b.csv"], "out", False, "different columns"),
    ],
)
def test_an_impossible_output_is_refused_and_nothing_changes(
    save, sources, output, overwrite, message
):
    files = {"a.csv": "text\na", "b.csv": "body\nb", "c.jsonl": '"c"', "docs/d.txt": "d"}
    for name, content in files.items():
        save(name, content)
    with pytest.raises(InvalidValueError, match=message):
        dedup(*sources, output=output, overwrite=overwrite)
    assert {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()} == files


def test_the_file_behind_standard_input_is_never_replaced(save, monkeypatch):
    with open(save("a.csv", "id,text\n1,drop\n")) as file:
        monkeypatch.setattr(sys, "stdin", file)
        with pytest.raises(InvalidValueError, match="an input"):
            dedup("-", output="a.csv", overwrite=True)
    assert Path("a.csv").read_text() == "id,text\n1,drop\n"


def test_paths_lists_each_source_and_the_files_read_from_folders(save, stdin):
    stdin(b"piped")
    for name in ("a.txt", "docs/b.txt", "docs/sub/c.txt", "docs/.hidden.txt"):
        save(name, "text")
    paths = read("a.txt", "docs", "-", "a.txt").paths
    assert paths == ["a.txt", "docs", "docs/b.txt", "docs/sub/c.txt"]


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_list_of_lines_is_not_replaced_by_its_own_path(save, dry_run):
    reading = read(save("titles.txt", "one\ntwo\n"))
    writer = reading.writer("clean.txt", dry_run=dry_run)
    with pytest.raises(InvalidValueError, match="--lines"), writer:
        list(reading)
    assert os.listdir() == ["titles.txt"]


def test_an_existing_folder_is_written_without_touching_its_parent(save, tmp_path):
    save("in/a.jsonl", '"one"\n')
    os.makedirs("disk/out")
    reading = read("in")
    with reading.writer("disk/out") as writer:
        writer.write(True for _ in reading)
        assert os.listdir("disk") == ["out"]
    assert os.listdir("disk/out") == ["a.jsonl"]


@pytest.fixture
def full_disk():
    """Lets no file grow past 100 kB within a block, in which writing then fails."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)

    @contextlib.contextmanager
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


def test_old_outputs_stay_until_all_the_new_ones_are_whole(save, full_disk):
    for name, count in ("a", 1), ("b", 50_000):
        save(f"in/{name}.jsonl", '"one"\n' * count)
        save(f"out/{name}.jsonl", "old")
    with pytest.raises(SourceError, match="cannot be written"), full_disk():
        dedup("in", output="out", overwrite=True)
    assert [path.read_text() for path in Path("out").iterdir()] == ["old", "old"]


@pytest.mark.parametrize("use", ["pipe", "compressed", "list"])
def test_a_temporary_file_that_does_not_fit_names_its_folder(save, stdin, full_disk, use):
    stdin(bytes(200_000))
    path = save("f.pdf.gz", gzip.compress(bytes(200_000)))
    calls = {
        "pipe": lambda: read("-").again(),
        "compressed": lambda: list(read(path, on_bad=lambda error: None)),
        "list": lambda: DiskList().extend(range(50_000)),
    }
    message = f"{re.escape(tempfile.gettempdir())}.*TMPDIR"
    with pytest.raises(StorageError, match=message), full_disk():
        calls[use]()
