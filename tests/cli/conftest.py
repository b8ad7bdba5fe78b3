import json
import os
import pty
import re
import select
import shlex
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from typer.testing import CliRunner
from writing import edited, text

from neardex.cli.app import app

PATIENCE = 60


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _arguments(line, more):
    return [*shlex.split(line), *map(str, more)]


@pytest.fixture
def cli():
    """Runs a command line in this process, and checks its exit status. `.rows` is its output."""

    def run(line, *more, status=0, stdin=None):
        result = CliRunner().invoke(app, _arguments(line, more), stdin, catch_exceptions=False)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.exit_code == status, result.stderr
        if result.stdout.startswith("{"):
            result.rows = [json.loads(row) for row in result.stdout.split("\n")[:-1]]
        elif not result.stdout:
            result.rows = []
        return result

    return run


@pytest.fixture
def start():
    """Starts a command line as a process, with pipes unless told otherwise."""
    started = []

    def start(line, *more, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "neardex", *_arguments(line, more)]
        started.append(subprocess.Popen(command, bufsize=0, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def next_line():
    def next_line(pipe):
        assert select.select([pipe], [], [], PATIENCE)[0], "no answer came"
        return pipe.readline()

    return next_line


class Terminal:
    def __init__(self, start, line, more, environment):
        self._screen, other_end = pty.openpty()
        termios.tcsetwinsize(other_end, (24, 100))
        environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100", **environment}
        environment.pop("NO_COLOR", None)
        self.process = start(line, *more, stdout=other_end, stderr=other_end, env=environment)
        os.close(other_end)
        self._shown = b""

    def _read(self):
        assert select.select([self._screen], [], [], PATIENCE)[0], self._shown
        try:
            more = os.read(self._screen, 2**16)
        except OSError:  # How Linux says that the other end is closed.
            more = b""
        self._shown += more
        return more

    def wait_for(self, pattern):
        while not re.search(pattern, self._shown.decode(errors="replace")):
            assert self._read(), self._shown

    def finish(self, status=0):
        """What is left on the screen: no erased lines, and no escape codes of neardex's own."""
        self.process.stdin.close()
        while self._read():
            pass
        os.close(self._screen)
        assert self.process.wait() == status, self._shown
        shown = re.sub(r"\x1b\[([\d;]*m|\?25[hl])|\r", "", self._shown.decode())  # Style, cursor.
        shown = shown.replace("\n\x1b[1A", "")  # A new line, then a move back up.
        return re.sub(r"(?m)^.*\x1b\[2K", "", shown)  # A line that was erased.


@pytest.fixture
def terminal(start):
    """Starts a command line with its output on a pseudo-terminal."""
    return lambda line, *more, **environment: Terminal(start, line, more, environment)


@pytest.fixture
def save():
    """Saves text, bytes, or a list of records as JSON Lines."""

    def save(name, content):
        if isinstance(content, list):
            content = "".join(f"{json.dumps(record)}\n" for record in content)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


@pytest.fixture
def news(save):
    """news.jsonl: `b` is a near-copy of `a`, `d` is a copy of `c`, and `e` is like no other."""
    records = [
        {"id": "a", "text": text(1, 100), "site": "wire", "year": 2019},
        {"id": "b", "text": edited(text(1, 100), 1), "site": "blog", "year": 2021},
        {"id": "c", "text": text(2), "site": "wire", "year": 2022},
        {"id": "d", "text": text(2), "site": "wire", "year": 2023},
        {"id": "e", "text": text(3)},
    ]
    save("news.jsonl", records)
    return {record["id"]: record["text"] for record in records}


@pytest.fixture
def indexed(cli, news):
    """n.db, which holds the news with their texts and passages."""
    cli("add n.db news.jsonl --store-text --passages")
    return news


@pytest.fixture
def ids(cli):
    return lambda line: [row["id"] for row in cli(line).rows]
