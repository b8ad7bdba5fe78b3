"""The README and the manual are run as a reader would run them."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner
from writing import text

import neardex
from neardex.cli.app import app

ROOT = Path(__file__).parents[1]
SERVER, SCHEDULER = "postgresql://user:password@host/database", "tcp://scheduler:8786"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(block):
    return [line for line in block.splitlines() if line.startswith("neardex ")]


RUNNABLE = [p for p in PAGES if any(kind == "python" or commands(code) for kind, code in blocks(p))]


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """The files that the pages speak of."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "examples/corpus/essays", tmp_path / "essays")
    shutil.copy(ROOT / "examples/corpus/stories.jsonl", tmp_path / "articles.jsonl")
    (tmp_path / "feed.csv").write_text(f"id,title,body\n1,Bridge,{text(1)}\n2,Fähre,{text(2)}\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, readers_folder, request, capsys, monkeypatch):
    names = {}
    for kind, code in blocks(page):
        if SERVER in code:
            code = code.replace(SERVER, request.getfixturevalue("postgres").url)
        if SCHEDULER in code:
            code = code.replace(SCHEDULER, request.getfixturevalue("scheduler"))
        if kind == "python":
            with open("articles.jsonl") as piped:
                monkeypatch.setattr("sys.stdin", piped)
                exec(code, names)
            # A comment at the very end of a block is what the block prints.
            if printed := re.search(r"^# (.*\n)\Z", code, re.MULTILINE):
                assert capsys.readouterr().out == printed[1]
        for command in commands(code) if kind == "sh" else ():
            result = CliRunner().invoke(app, shlex.split(command, comments=True)[1:])
            assert result.exit_code == 0, f"{command}\n{result.output}"
    for opened in names.values():
        if type(opened).__name__ in ("Index", "Client"):
            opened.close()


@pytest.fixture
def scheduler(readers_folder):
    import distributed
    import pandas

    (readers_folder / "crawl").mkdir()
    pages = {"url": ["a", "b", "c"], "body": [text(1), text(1), text(2)], "site": ["x", "y", "z"]}
    pandas.DataFrame(pages).to_parquet("crawl/0.parquet")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    "page", [*PAGES, *ROOT.glob("[AC]*.md"), *ROOT.glob("[be]*/README.md")], ids=str
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_every_public_name_is_in_the_manual():
    page = (ROOT / "docs/python-api.md").read_text()
    results = {
        "CheckReport",
        "Comparison",
        "Counts",
        "Info",
        "Outcome",
        "Passage",
        "PassageMatches",
    }
    names = {*neardex.__all__, *(name for name in vars(neardex.Index) if name[0] != "_")}
    assert [name for name in names - results if not re.search(rf"\b{name}\b", page)] == []
