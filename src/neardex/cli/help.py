"""The layout of `--help`: plain text, with the commands and the options under headings.

Typer can group them itself, but only when it draws the help with rich. Importing that part
of Typer was measured at 60 ms, which is as long as starting Python and importing the rest of it.
"""

import enum
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption


class HelpSection(enum.StrEnum):
    """The headings that a command's options are listed under, most commonly used first."""

    GENERAL = "Options"
    INPUT = "Input options"
    INDEX_SETTINGS = "Index settings"
    TEXT_SETTINGS = "Text settings"
    MINHASH_SETTINGS = "MinHash settings"
    PERFORMANCE = "Performance and database options"


class PlainHelpCommand(TyperCommand):
    """A command whose help gives its description, examples, arguments and options, in that order.

    The examples are the lines that follow "Examples:" in the command's docstring.
    """

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(name for name, _ in self._argument_rows()), "[OPTIONS]"]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        _write_description(formatter, self.help or "")

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = {"Arguments": self._argument_rows()}
        sections.update((title, []) for title in HelpSection)
        for option in self.get_params(ctx):
            if isinstance(option, TyperOption) and (record := option.get_help_record(ctx)):
                # Typer's own description would end in notation such as "[x>=0]".
                description = f"{option.help} Required." if option.required else str(option.help)
                title = option.rich_help_panel or HelpSection.GENERAL
                sections[title].append((record[0], description))
        _write_sections(formatter, sections)

    def _argument_rows(self) -> list[tuple[str, str]]:
        arguments = (param for param in self.params if isinstance(param, TyperArgument))
        return [(str(argument.metavar), str(argument.help)) for argument in arguments]


class PlainHelpGroup(TyperGroup):
    """A program whose help lists its commands by purpose, followed by its own options."""

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        _write_description(formatter, self.help or "")

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        name_width = max(map(len, self.commands))
        for name, command in self.commands.items():
            assert isinstance(command, TyperCommand)
            summary = (command.help or "").partition("\n")[0]
            title = str(command.rich_help_panel)
            sections.setdefault(title, []).append((name.ljust(name_width), summary))
        records = (option.get_help_record(ctx) for option in self.get_params(ctx))
        sections["Options"] = [record for record in records if record]
        _write_sections(formatter, sections)


def _write_description(formatter: Any, docstring: str) -> None:
    description, _, examples = docstring.partition("\n\nExamples:\n")
    formatter.write_paragraph()
    with formatter.indentation():
        formatter.write_text(description)
    with formatter.section("Examples"):
        # The examples are not wrapped, so that they can be copied.
        formatter.write("".join(f"  {line.strip()}\n" for line in examples.splitlines()))


def _write_sections(formatter: Any, sections: dict[str, list[tuple[str, str]]]) -> None:
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)
