"""The help, and the page of the manual that is generated from it."""

import os
import re
import shlex
import subprocess
import sys

import pytest
import typer

import neardex
from neardex.cli.app import COMMAND_GROUPS, app
from tools import make_command_reference

COMMANDS = typer.main.get_command(app).commands


def flags_of(name):
    spellings = (each.opts + each.secondary_opts for each in COMMANDS[name].params)
    return {flag for each in spellings for flag in each if flag.startswith("-")}


def listed_flags(help):
    """The options that begin the rows of a help text."""
    rows = re.findall(r"^  (-\S+(?: \S+)*)", help.partition("Examples:")[2], re.MULTILINE)
    return {flag for row in rows for flag in re.findall(r"(?<!\S)--?\w[\w-]*", row)}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_short_and_explains_its_examples(cli, name):
    help = cli(f"{name} --help").stdout
    assert len(help.splitlines()) <= 55
    examples = re.findall(rf"neardex {name}\b([^>\n]*)", help.partition("Examples:")[2])
    assert examples
    for words in map(shlex.split, examples):
        assert flags_of(name).intersection(words) | {"--help-all"} <= listed_flags(help)
        COMMANDS[name].make_context(name, words)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_full_help_and_the_manual_have_every_option(cli, name):
    assert listed_flags(cli(f"{name} --help-all").stdout) == flags_of(name)
    page = make_command_reference.PAGE.read_text("utf-8")
    assert f"### `{name}`" in page
    assert flags_of(name) <= set(re.findall(r"--?\w[\w-]*", page))


def test_the_manual_is_up_to_date():
    page = make_command_reference.PAGE.read_text("utf-8")
    assert page == make_command_reference.updated_page(), "python -m tools.make_command_reference"
    assert page.count("`--text-field FIELD`") == page.count("`--seed N`") == 1


def test_a_rare_option_is_left_out_of_the_help_but_is_still_completed(cli, start):
    assert "--num-hashes" not in cli("add --help").stdout
    asking = {
        "_NEARDEX_COMPLETE": "complete_bash",
        "COMP_WORDS": "neardex add --nu",
        "COMP_CWORD": "2",
    }
    assert start("", env=os.environ | asking).communicate()[0].split() == [b"--num-hashes"]


def test_help_lists_every_command_under_its_purpose(cli):
    help = cli("--help").stdout
    for heading, commands in COMMAND_GROUPS.items():
        section = help.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
        assert re.findall(r"^  (\w+)", section, re.MULTILINE) == list(commands)


def test_the_full_help_lists_common_options_before_specialised_ones(cli):
    options = re.findall(r"^  (--[\w-]+)", cli("add --help-all").stdout, re.MULTILINE)
    expected = ["--replace", "--text-field", "--threshold", "--k", "--num-hashes", "--timeout"]
    assert [option for option in options if option in expected] == expected


def test_help_imports_nothing_heavy():
    script = """
import sys
from neardex.cli import main
try:
    main()
finally:
    print(*sys.modules, file=sys.stderr)
"""
    done = subprocess.run([sys.executable, "-c", script, "add", "--help"], capture_output=True)
    modules = set(done.stderr.decode().split())
    assert "typer" in modules
    assert not modules & {"numpy", "numba", "sqlalchemy", "alembic", "rich"}


def test_the_version_and_completion_are_there(cli, start):
    assert cli("--version").stdout == f"neardex {neardex.__version__}\n"
    assert "Search an index:\n  query " in cli("").stdout
    asking = {"_NEARDEX_COMPLETE": "complete_bash", "COMP_WORDS": "neardex ded", "COMP_CWORD": "1"}
    assert start("", env=os.environ | asking).communicate()[0].split() == [b"dedup"]
