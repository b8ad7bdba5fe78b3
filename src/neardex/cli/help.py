"""The layout of `--help`, which shows the common options, and of `--help-all`.

An option is common if it is in `COMMON_OPTIONS`, or if one of the command's examples uses it.

The help is plain text. Typer can group options under headings itself, but only when it draws the
help with rich. Importing that part of Typer was measured at 60 ms, which is as long as starting
Python and importing the rest of it.
"""

import enum
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

COMMON_OPTIONS = {"--threshold", "--limit", "--where", "--format", "--force", "--help-all"}
COMMON_OPTIONS |= {"--text-field", "--glob", "--skip-bad"}

_NAME_WIDTH = 21  # An option with a longer name has its description on the next line.


class HelpSection(enum.StrEnum):
    """The headings that `--help-all` and the manual list the options under."""

    GENERAL = "Options"
    INPUT = "Input options"
    INDEX_SETTINGS = "Index settings"
    TEXT_SETTINGS = "Text settings"
    MINHASH_SETTINGS = "MinHash settings"
    PERFORMANCE = "Performance options"


def _print_all_help(ctx: typer.Context, requested: bool) -> None:
    if requested and not ctx.resilient_parsing:
        ctx.meta["help_all"] = True
        print(ctx.get_help())
        raise typer.Exit


HelpAllOption = Annotated[
    bool,
    typer.Option("--help-all", callback=_print_all_help, is_eager=True, help="Show every option."),
]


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
