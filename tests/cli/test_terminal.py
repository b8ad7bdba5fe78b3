"""What any good command does: pipes, signals, and a terminal that is safe from its input."""

import gzip
import json
import os
import re
import resource
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from writing import text

from neardex.cli.terminal import show_progress

HOSTILE = "\x1b]0;title\x07\x9b2J\u202e[red]x[/nope]:smile:"
SPELT_OUT = r"\x1b]0;title\x07\x9b2J\u202e[red]x[/nope]:smile:"
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def test_processes_share_an_index_by_its_path_alone(start):
    for id in "ab":
        process = start("add n.db -")
        process.communicate(json.dumps({"id": id, "text": text(1)}).encode())
    process = start("query n.db --text", text(1), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    output, imports = process.communicate()
    assert [json.loads(line)["id"] for line in output.splitlines()] == ["a", "b"]
    assert not re.search(rb"\| +(rich|alembic)\b", imports)


@pytest.mark.parametrize("line", ["query n.db -", "dedup - -o -", "add n.db - --if-new"])
def test_a_slow_stream_is_answered_as_it_arrives(indexed, start, next_line, line):
    process = start(line)
    for name, like in (("first", "e"), ("second", "a")):
        process.stdin.write(f"{json.dumps({'id': name, 'text': indexed[like]})}\n".encode())
        assert name.encode() in next_line(process.stdout)


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupt_leaves_a_sound_index_and_says_so(cli, news, start, next_line, how, status):
    process = start("add n.db - --if-new", preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    process.stdin.write(Path("news.jsonl").read_bytes())
    next_line(process.stdout)
    process.send_signal(how)
    assert process.wait() == status
    assert process.stderr.read().startswith(b"Interrupted. The index is intact and holds 3 ")
    assert cli("check n.db").rows[0]["documents"] == 3


@pytest.mark.parametrize("line", ["list n.db", "info n.db --format table", "dedup news.jsonl -o -"])
def test_a_closed_pipe_ends_the_command_quietly(indexed, start, line):
    process = start(line)
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_the_output_is_an_error(indexed, start):
    with open("/dev/full", "wb") as full:
        process = start("list n.db", stdout=full)
    assert (process.wait(), process.stderr.read()) == (1, b"Error: No space left on device.\n")


def test_output_sent_into_a_source_folder_is_not_read_back(cli, news, save, start):
    cli("add n.db news.jsonl")
    save("in/e.txt", news["e"])
    with open("in/matches.jsonl", "wb") as output:
        assert start("query n.db in", stdout=output).communicate()[1] == b"1 match.\n"


def test_an_endless_line_is_refused_under_a_memory_cap(save, start):
    save("bomb.jsonl.gz", gzip.compress(b'{"text": "') + gzip.compress(b"a" * 2**24) * 200)
    process = start(
        "add n.db bomb.jsonl.gz",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
    )
    assert b"line 1: the line is longer than the limit" in process.communicate()[1]
    assert process.returncode == 1


def test_a_terminal_gets_progress_and_a_table(news, terminal):
    adding = terminal("add n.db -")
    adding.process.stdin.write(Path("news.jsonl").read_bytes())
    adding.wait_for(r"Adding +5 documents +\d+/s")
    assert "Added 5 documents." in adding.finish()
    shown = terminal("query n.db --id c").finish().replace("Compiling, first run only...\n", "")
    assert [line.split() for line in shown.splitlines()] == [
        ["id", "similarity", "identical", "metadata"],
        ["d", "1.000", "yes", "site=wire", "year=2023"],
        ["1", "match."],
    ]


@pytest.mark.parametrize("columns", ["100", "20"])
def test_the_progress_bar_leaves_warnings_and_results_whole(indexed, terminal, columns):
    process = terminal("query n.db - --skip-bad --format csv", COLUMNS=columns)
    for id in ("first", HOSTILE):
        record = json.dumps({"id": id, "text": indexed["e"]})
        process.process.stdin.write(f"{record}\n{{oops\n".encode())
        process.wait_for(r"(?s)Skipped.*Skipped" if id == HOSTILE else "Skipped")
        process.wait_for(r"Sea[^\n]*\Z")  # The bar is on the last line again.
    shown = process.finish().replace("Compiling, first run only...\n", "").splitlines()
    assert sorted(line.partition(": not valid JSON")[0] for line in shown) == [
        "2 bad records skipped.",
        "2 matches for 2 of 2 queries.",
        "Skipped: stdin, line 2",
        "Skipped: stdin, line 4",
        f"{SPELT_OUT},e,1.0,true,{{}}",
        "first,e,1.0,true,{}",
        "query,id,similarity,identical,metadata",
    ]


def run_with_progress(monkeypatch, capsys, *, seconds, is_terminal=True, reading=None):
    """Return what a task that takes this long writes to standard error."""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr("neardex.cli.terminal.terminal.quiet", False)
    with show_progress("Adding", reading):
        time.sleep(seconds)
    return capsys.readouterr().err


def test_a_short_run_shows_no_progress(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    assert run_with_progress(monkeypatch, capsys, seconds=0.05) == ""


@pytest.mark.parametrize(("term", "is_terminal"), [("xterm", False), ("dumb", True)])
def test_progress_needs_a_terminal_that_can_erase_it(monkeypatch, capsys, term, is_terminal):
    monkeypatch.setenv("TERM", term)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr("neardex.cli.terminal._PROGRESS_DELAY_SECONDS", 0.01)
    assert run_with_progress(monkeypatch, capsys, seconds=0.3, is_terminal=is_terminal) == ""


def test_progress_through_files_shows_the_percentage_and_the_time_left(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("neardex.cli.terminal._PROGRESS_DELAY_SECONDS", 0.01)
    reading = SimpleNamespace(count=1200, bytes_done=25, bytes_total=100)
    shown = run_with_progress(monkeypatch, capsys, seconds=1, reading=reading)
    assert re.search(r"Adding .*25%.* 1,200 documents .* left", shown)


def test_compiling_is_announced_once(indexed, terminal, tmp_path):
    first_run = terminal("query n.db --id a", NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert first_run.finish().count("Compiling, first run only") == 1
    assert len(list(tmp_path.glob("cache/*/*.nbi"))) > 1


@pytest.mark.parametrize("format", ["table", "csv", "jsonl"])
def test_control_characters_and_markup_in_documents_stay_text(cli, save, format):
    body = f"{HOSTILE} {text(1, 12)}"
    records = [{"id": HOSTILE + n, "text": f"{body}\ud800", HOSTILE: HOSTILE} for n in "12"]
    cli("add n.db --store-text --passages", save("f.jsonl", records))
    save(f"{HOSTILE}.txt", body)
    lines = ["list n.db", "pairs n.db", "clusters n.db", "query n.db f.jsonl"]
    lines += ["query n.db f.jsonl --passages", f"show n.db '{HOSTILE}1'"]
    lines += [f"compare '{HOSTILE}.txt' '{HOSTILE}.txt'", "query n.db --threshold 0 --text \udcff"]
    for line in lines:
        result = cli(f"{line} --format {format}")
        assert not CONTROLS.search(result.stdout + result.stderr)
        if format == "jsonl":
            assert json.dumps(HOSTILE)[1:-1] in json.dumps(result.rows)
        else:
            assert SPELT_OUT in result.stdout


def test_control_characters_never_reach_a_terminal_through_errors_or_kept_records(
    cli, save, terminal
):
    failures = {"add n.db": 1, "info": 1, "info n.db": 2, "tune": 1, "tune --rows": 2, "": 2}
    for line, status in failures.items():
        assert not CONTROLS.search(cli(line, HOSTILE, status=status).stderr)
    save("f.txt", f"{HOSTILE}\n")
    assert SPELT_OUT in terminal("dedup f.txt --lines -o -").finish()


@pytest.mark.parametrize("password", ["hunter2", "hunter2@x/y", "it's hunter2 \\ here"])
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("", 2),
        ("info n.db", 2),
        ("tune", 1),
        ("tune --rows", 2),
        ("add n.db", 1),
        ("backup n.db", 2),
        ("show n.db", 1),
    ],
)
def test_a_password_is_never_repeated(cli, password, line, status):
    cli("init n.db")
    error = cli(line, f"postgresql://kim:{password}@db.invalid/news", status=status).stderr
    assert "hunter2" not in error


def test_the_password_of_an_index_is_never_shown(cli, postgres_location):
    url = postgres_location()
    password = urlsplit(url).password
    results = [cli("info", url, status=1), cli("init", url), cli("info", url)]
    assert not any(password in result.stdout + result.stderr for result in results)
