"""The ways in which Windows differs, reproduced on any system."""

import io
import os
import sys
from types import SimpleNamespace

import pytest
import typer.core
from writing import text

from neardex import Index
from neardex.cli.app import app
from neardex.sources import read


@pytest.fixture
def windows_cli(monkeypatch):
    """Runs a command from `sys.argv`, which is the only case in which Typer expands arguments."""
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["neardex", *arguments])
        with pytest.raises(SystemExit) as exit:
            app()
        assert not exit.value.code

    return run


def stored_ids():
    with Index("n.db") as index:
        return sorted(index)


def test_the_value_of_an_option_is_not_expanded(windows_cli, save):
    save("here.txt", text(1))
    save("in/a.txt", text(2))
    windows_cli("add", "n.db", "in", "--glob", "*.txt")
    assert stored_ids() == ["in/a.txt"]


def test_a_text_is_searched_for_as_it_was_typed(windows_cli, save, monkeypatch, capsys):
    monkeypatch.setenv("PRICE", "another thing altogether")
    windows_cli("add", "n.db", save("a.txt", "it costs $PRICE today"))
    windows_cli("query", "n.db", "--text", "it costs $PRICE today")
    assert "a.txt" in capsys.readouterr().out


def test_wildcards_in_sources_are_expanded_and_brackets_are_not(windows_cli, save, monkeypatch):
    monkeypatch.setattr("neardex.cli.options.SHELL_EXPANDS_WILDCARDS", False)
    for seed, name in enumerate(["a1.txt", "a2.txt", "b[1].txt", "b1.txt", "c/d/e.md"]):
        save(name, text(seed))
    windows_cli("add", "n.db", "a?.txt", "b[1].*", "**/*.md")
    assert stored_ids() == ["a1.txt", "a2.txt", "b[1].txt", "c/d/e.md"]


class WindowsPipe(io.FileIO):
    """One end of a pipe, on which seeking seems to work and does nothing."""

    def seekable(self):
        return True

    def seek(self, offset, whence=0):
        return 0

    def tell(self):
        return 0


@pytest.fixture
def workbook():
    book = pytest.importorskip("openpyxl").Workbook()
    for row in ("id", "text"), ("a", "one"):
        book.active.append(row)
    book.save("in.xlsx")
    return "in.xlsx"


def test_a_workbook_is_read_from_a_pipe_that_claims_to_seek(workbook, monkeypatch):
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe, open(workbook, "rb") as file:
        pipe.write(file.read())
    with io.TextIOWrapper(io.BufferedReader(WindowsPipe(reader))) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert list(read("-", format="xlsx")) == [("a", "one", None)]


def test_a_workbook_is_written_to_a_pipe_that_claims_to_seek(workbook, save, monkeypatch):
    reader, writer = os.pipe()
    with io.TextIOWrapper(WindowsPipe(writer, "w")) as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        reading = read(workbook)
        with reading.writer("-") as kept:
            kept.write(True for _ in reading)
    with open(reader, "rb") as pipe:
        assert list(read(save("out.xlsx", pipe.read()))) == [("a", "one", None)]
