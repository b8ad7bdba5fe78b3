"""The Typer application: listing the commands, collecting their options, and reporting errors."""

import dataclasses
import functools
import inspect
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NoReturn

import typer

import neardex
from neardex.cli.commands import inspection, maintenance, search
from neardex.cli.commands.add import add
from neardex.cli.commands.compare import compare
from neardex.cli.commands.dedup import dedup
from neardex.cli.commands.find import find
from neardex.cli.commands.report import report
from neardex.cli.commands.tune import tune
from neardex.cli.errors import ExitStatus, UsageError, describe_error
from neardex.cli.help import HelpAllOption, PlainHelpCommand, PlainHelpGroup
from neardex.cli.options.common import QuietOption
from neardex.cli.terminal import hide_passwords, terminal

COMMAND_GROUPS: dict[str, dict[str, Callable[..., None]]] = {
    "Work directly on files": {"find": find, "dedup": dedup, "compare": compare},
    "Build an index": {"add": add, "init": maintenance.init, "tune": tune},
    "Search an index": {
        "query": search.query,
        "pairs": search.pairs,
        "clusters": search.clusters,
        "report": report,
    },
    "Inspect an index": {
        "info": inspection.info,
        "list": inspection.list_documents,
        "show": inspection.show,
    },
    "Maintain an index": {
        "remove": maintenance.remove,
        "prune": maintenance.prune,
        "check": maintenance.check,
        "compact": maintenance.compact,
        "backup": maintenance.backup,
        "restore": maintenance.restore,
        "merge": maintenance.merge,
        "rebuild": maintenance.rebuild,
        "compile": maintenance.compile_kernels,
    },
}


def wrap_command(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's function into one that Typer can call.

    Typer has no way for commands to share a group of options. Here a group is a dataclass. Each
    field of a dataclass parameter becomes an option, and the command is called with an instance
    that holds their values. Every command also gains `--quiet` and `--help-all`.
    """
    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            for field in dataclasses.fields(parameter.annotation):
                parameters.append(keyword(field.name, annotation=field.type, default=field.default))
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
    parameters.append(keyword("quiet", annotation=QuietOption, default=False))
    parameters.append(keyword("help_all", annotation=HelpAllOption, default=False))

    @functools.wraps(command)
    def wrapper(*, quiet: bool, help_all: bool, **values: Any) -> None:
        terminal.quiet = quiet
        for name, group in groups.items():
            fields = {field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            values[name] = group(**fields)
        command(**values)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {}
    return wrapper


class Application(PlainHelpGroup):
    """The top-level command, which turns every error into a message and an exit status.

    It prints Typer's errors too, because they quote arguments, and an argument can contain a
    password or control characters.
    """

    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> NoReturn:
        # Given no list, Typer on Windows would expand wildcards and variables even in --text.
        self._arguments = sys.argv[1:] if args is None else args
        options["standalone_mode"] = False
        try:
            sys.exit(super().main(self._arguments or ["--help"], *more, **options))
        except typer.TyperException as error:
            context = getattr(error, "ctx", None)
            hint = [f"Try '{context.command_path} --help'."] if context else []
            self._exit(ExitStatus.USAGE_ERROR, [f"Error: {error.format_message()}", *hint])

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands and os.path.exists(args[0]) and not ctx.resilient_parsing:
            raise UsageError(
                f"{args[0]} is not a command. To list its near-duplicates, run"
                f" `neardex find {shlex.quote(args[0])}`. `neardex --help` lists the commands."
            )
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> None:
        try:
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()  # A full disk or a closed pipe may only come to light here.
        except (typer.Exit, typer.TyperException):
            raise
        except (Exception, KeyboardInterrupt) as error:
            self._exit(*describe_error(error))

    def _exit(self, status: ExitStatus, lines: list[str]) -> NoReturn:
        for line in lines:
            terminal.warn(hide_passwords(line, self._arguments))
        sys.exit(int(status))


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


_VERSION = typer.Option("--version", callback=_print_version, help="Show the version.")


@app.callback()
def _top_level_options(version: Annotated[bool, _VERSION] = False) -> None:
    """Find near-duplicate texts.

    If you have a folder or a data file, start with `neardex find`, which changes nothing. To search
    the same documents again and again, keep an index of them in SQLite or PostgreSQL.

    Examples:
        neardex find Documents/
        neardex dedup articles.jsonl -o unique.jsonl
        neardex add news.db articles.jsonl
        neardex query news.db --text "Storm closes the harbour for a second day"
    """
