"""The Typer application: listing the commands, laying out their help, and reporting errors.

`--help` shows an option if it is in `COMMON_OPTIONS`, or if one of the command's examples uses it.
`--help-all` shows them all.

The help is plain text. Typer can group options under headings itself, but only when it draws the
help with rich. Importing that part of Typer was measured at 60 ms, which is as long as starting
Python and importing the rest of it.
"""

import dataclasses
import functools
import inspect
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

import neardex
from neardex.cli.commands import inspection, maintenance, search
from neardex.cli.commands.add import add
from neardex.cli.commands.compare import compare
from neardex.cli.commands.dedup import dedup
from neardex.cli.commands.find import find
from neardex.cli.commands.tune import tune
from neardex.cli.errors import ExitStatus, UsageError, describe_error
from neardex.cli.options import HelpSection, flag
from neardex.cli.terminal import hide_passwords, terminal

COMMON_OPTIONS = {"--threshold", "--limit", "--where", "--format", "--force", "--help-all"}
COMMON_OPTIONS |= {"--text-field", "--glob", "--skip-bad"}

_NAME_WIDTH = 21  # An option with a longer name has its description on the next line.

COMMAND_GROUPS: dict[str, dict[str, Callable[..., None]]] = {
    "Work directly on files": {"find": find, "dedup": dedup, "compare": compare},
    "Build an index": {"add": add, "init": maintenance.init, "tune": tune},
    "Search an index": {
        "query": search.query,
        "pairs": search.pairs,
        "clusters": search.clusters,
        "report": search.report,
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


def _print_all_help(ctx: typer.Context, requested: bool) -> None:
    if requested and not ctx.resilient_parsing:
        ctx.meta["help_all"] = True
        print(ctx.get_help())
        raise typer.Exit


_HELP_ALL = flag("--help-all", "Show every option.", callback=_print_all_help, is_eager=True)
_QUIET = flag("--quiet", "Hide progress and summaries.", "-q")


class _PlainHelp:
    """Writes the description from a docstring, and then the lines that follow its "Examples:"."""

    help: str | None

    def split_help(self) -> tuple[str, list[str]]:
        """Return the description and the examples."""
        description, _, examples = str(self.help).partition("\n\nExamples:\n")
        return description, [line.strip() for line in examples.splitlines()]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        description, examples = self.split_help()
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(description)
        with formatter.section("Examples"):
            # The examples are not wrapped, so that they can be copied.
            formatter.write("".join(f"  {example}\n" for example in examples))


class PlainHelpCommand(_PlainHelp, TyperCommand):
    """A command whose help gives its description, examples, arguments and options."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(name for name, _ in self.argument_rows()), "[OPTIONS]"]

    def argument_rows(self) -> list[tuple[str, str]]:
        """Return the name and the description of each argument."""
        arguments = (param for param in self.params if isinstance(param, TyperArgument))
        return [(str(argument.metavar), str(argument.help)) for argument in arguments]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        common = COMMON_OPTIONS.union(*map(str.split, self.split_help()[1]))
        sections = {"Arguments": self.argument_rows()}
        sections.update((title, []) for title in HelpSection)
        for option in self.params:
            if isinstance(option, TyperOption) and (record := option.get_help_record(ctx)):
                # Typer's own description would end in notation such as "[x>=0]".
                row = record[0], f"{option.help} Required." if option.required else str(option.help)
                if ctx.meta.get("help_all"):
                    sections[option.rich_help_panel or HelpSection.GENERAL].append(row)
                elif not common.isdisjoint(option.opts + option.secondary_opts):
                    sections[HelpSection.GENERAL].append(row)
        _write_sections(formatter, sections)


class PlainHelpGroup(_PlainHelp, TyperGroup):
    """A program whose help lists its commands by purpose, followed by its own options."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        name_width = max(map(len, self.commands))
        for name, command in self.commands.items():
            assert isinstance(command, TyperCommand)
            row = name.ljust(name_width), str(command.help).partition("\n")[0]
            sections.setdefault(str(command.rich_help_panel), []).append(row)
        records = (option.get_help_record(ctx) for option in self.get_params(ctx))
        _write_sections(formatter, sections | {"Options": list(filter(None, records))})


def _write_sections(formatter: Any, sections: dict[str, list[tuple[str, str]]]) -> None:
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows, col_max=_NAME_WIDTH)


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
    parameters.append(keyword("quiet", annotation=bool, default=_QUIET))
    parameters.append(keyword("help_all", annotation=bool, default=_HELP_ALL))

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


_VERSION = flag("--version", "Show the version.", callback=_print_version)


@app.callback()
def _top_level_options(version: bool = _VERSION) -> None:
    """Find near-duplicate texts.

    If you have a folder or a data file, start with `neardex find`, which changes nothing. To search
    the same documents again and again, keep an index of them in SQLite or PostgreSQL.

    Examples:
        neardex find Documents/
        neardex dedup articles.jsonl -o unique.jsonl
        neardex add news.db articles.jsonl
        neardex query news.db --text "Storm closes the harbour for a second day"
    """
