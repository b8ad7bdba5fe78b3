"""Nothing that is made from a private file is more open than that file."""

import os
from pathlib import Path

import pytest
from writing import text

from neardex.sources import read


@pytest.fixture(autouse=True)
def _usual_umask():
    previous = os.umask(0o022)
    yield
    assert os.umask(previous) == 0o022


def mode(path):
    return os.stat(path).st_mode & 0o777


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o644], ids=oct)
@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("news.jsonl", "add made news.jsonl"),
        ("news.jsonl", "add made news.jsonl --ignore-common"),
        ("news.jsonl", "dedup news.jsonl -o made"),
        ("news.jsonl", "dedup news.jsonl -o kept --dropped made"),
        ("news.jsonl", "dedup news.jsonl -o kept --index made"),
        ("news.jsonl", "report n.db news.jsonl -o made"),
        ("n.db", "dedup news.jsonl -o kept --index n.db --dropped made"),
        ("n.db", "report n.db -o made"),
        ("n.db", "merge made n.db"),
    ],
)
def test_a_new_file_is_as_private_as_its_source(cli, indexed, source, line, permissions):
    os.chmod(source, permissions)
    cli(line)
    assert mode("made") == permissions


@pytest.mark.parametrize(("source", "replaced"), [(0o600, 0o644), (0o644, 0o600)], ids=oct)
def test_a_draft_is_as_private_as_its_source_and_the_file_it_replaces(news, save, source, replaced):
    os.chmod("news.jsonl", source)
    os.chmod(save("kept.jsonl", "old"), replaced)
    reading = read("news.jsonl")
    with reading.writer("kept.jsonl", overwrite=True) as writer:
        writer.write(True for _ in reading)
        assert [mode(draft) for draft in Path().glob(".*.part")] == [0o600]
    assert mode("kept.jsonl") == 0o600


@pytest.mark.parametrize("private", ["in", "in/deep", "in/deep/er/a.txt"])
def test_a_folder_and_its_draft_are_as_private_as_anything_in_the_source(save, private):
    save("in/deep/er/a.txt", text(1))
    os.chmod(private, 0o700)
    reading = read("in")
    with reading.writer("out/") as writer:
        writer.write(True for _ in reading)
        assert [mode(draft) for draft in Path().glob(".*.part")] == [0o700]
    assert mode("out") == 0o700


def test_an_existing_private_folder_stays_private(cli, save):
    save("in/deep/a.txt", text(1))
    os.mkdir("out", 0o700)
    cli("dedup in -o out")
    assert mode("out") == 0o700
    assert Path("out/deep/a.txt").read_text() == text(1)


def test_what_one_group_may_read_is_not_given_to_another(cli, news):
    os.chmod("news.jsonl", 0o640)
    try:
        os.chown("news.jsonl", -1, os.getegid() + 1)
    except OSError:
        pytest.skip("this user cannot give a file to another group")
    cli("dedup news.jsonl -o kept.jsonl")
    assert mode("kept.jsonl") == 0o600


def test_add_names_the_fields_that_it_stores(cli, news, save):
    assert 'Stored as metadata: "site", "year".' in cli("add a.db news.jsonl").stderr
    assert 'Stored as metadata: "year".' in cli("add b.db news.jsonl --metadata-field year").stderr
    assert "metadata" not in cli("add a.db news.jsonl").stderr
    assert "metadata" not in cli("add a.db", save("one.txt", text(9))).stderr


@pytest.mark.parametrize(("folder", "expected"), [(0o700, 0o600), (0o755, 0o644)], ids=oct)
def test_files_from_a_private_folder_stay_private_in_an_open_one(cli, save, folder, expected):
    save("in/whole.txt", text(1))
    save("in/records.jsonl", [{"text": text(2)}])
    save("in/unread.xyz", "secret")
    os.chmod("in", folder)
    os.mkdir("out")
    cli("dedup in -o out")
    assert [mode(path) for path in Path("out").iterdir()] == [expected] * 3
