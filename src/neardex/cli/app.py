"""The Typer application, with its commands in the order that `neardex --help` lists them."""

from collections.abc import Callable
from typing import Annotated

import typer

import neardex
from neardex.cli.commands.add import add
from neardex.cli.commands.backup import backup
from neardex.cli.commands.check import check
from neardex.cli.commands.clusters import clusters
from neardex.cli.commands.compact import compact
from neardex.cli.commands.compare import compare
from neardex.cli.commands.compile import compile_kernels
from neardex.cli.commands.dedup import dedup
from neardex.cli.commands.find import find
from neardex.cli.commands.info import info
from neardex.cli.commands.init import init
from neardex.cli.commands.list import list_documents
from neardex.cli.commands.merge import merge
from neardex.cli.commands.pairs import pairs
from neardex.cli.commands.prune import prune
from neardex.cli.commands.query import query
from neardex.cli.commands.rebuild import rebuild
from neardex.cli.commands.remove import remove
from neardex.cli.commands.report import report
from neardex.cli.commands.restore import restore
from neardex.cli.commands.show import show
from neardex.cli.commands.tune import tune
from neardex.cli.help import PlainHelpCommand
from neardex.cli.runner import Application, wrap_command

COMMAND_GROUPS: dict[str, dict[str, Callable[..., None]]] = {
    "Work directly on files": {"find": find, "dedup": dedup, "compare": compare},
    "Build an index": {"add": add, "init": init, "tune": tune},
    "Search an index": {"query": query, "pairs": pairs, "clusters": clusters, "report": report},
    "Inspect an index": {"info": info, "list": list_documents, "show": show},
    "Maintain an index": {
        "remove": remove,
        "prune": prune,
        "check": check,
        "compact": compact,
        "backup": backup,
        "restore": restore,
        "merge": merge,
        "rebuild": rebuild,
        "compile": compile_kernels,
    },
}

app = typer.Typer(
    name="neardex",
    cls=Application,
    epilog="Run 'neardex COMMAND --help' for a command's options and examples.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)
for heading, commands in COMMAND_GROUPS.items():
    for name, command in commands.items():
        app.command(name, cls=PlainHelpCommand, rich_help_panel=heading)(wrap_command(command))


def _print_version(requested: bool) -> None:
    if requested:
        print(f"neardex {neardex.__version__}")
        raise typer.Exit


@app.callback()
def _top_level_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find near-duplicate texts.

    If you have a folder or a data file, start with 'neardex find', which lists its near-duplicates
    and changes nothing. To search the same documents again and again, keep an index of them in a
    SQLite file or in PostgreSQL.

    Examples:
        neardex find Documents/
        neardex dedup articles.jsonl -o unique.jsonl
        neardex add news.db articles.jsonl
        neardex query news.db --text "Storm closes the harbour for a second day"
    """
