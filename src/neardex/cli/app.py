"""The commands, in the order that help lists them."""

from collections.abc import Callable
from typing import Annotated

import typer

import neardex
from neardex.cli.commands import (
    adding,
    comparing,
    deduplicating,
    inspecting,
    querying,
    surveying,
    tuning,
    upkeep,
)
from neardex.cli.framework import Application, Command, with_groups

COMMANDS: dict[str, Callable[..., None]] = {
    "add": adding.add,
    "query": querying.query,
    "dedup": deduplicating.dedup,
    "pairs": surveying.pairs,
    "clusters": surveying.clusters,
    "compare": comparing.compare,
    "report": surveying.report,
    "init": adding.init,
    "tune": tuning.tune,
    "info": inspecting.info,
    "list": inspecting.list_documents,
    "show": inspecting.show,
    "remove": upkeep.remove,
    "prune": upkeep.prune,
    "check": upkeep.check,
    "compact": upkeep.compact,
    "backup": upkeep.backup,
    "merge": upkeep.merge,
    "rebuild": upkeep.rebuild,
}

app = typer.Typer(
    name="neardex",
    cls=Application,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)
for name, command in COMMANDS.items():
    app.command(name, cls=Command)(with_groups(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"neardex {neardex.__version__}")
        raise typer.Exit


@app.callback()
def _neardex(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find near-duplicate texts, with an index that lives in one SQLite file.

    \b
    Examples:
      neardex add news.db articles.jsonl
      neardex query news.db --text "Storm closes the harbour for a second day"
      neardex dedup articles.jsonl -o unique.jsonl
    """
