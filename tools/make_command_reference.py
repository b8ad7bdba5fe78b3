"""Write the reference in docs/commands.md from the commands' own help.

Run `python -m tools.make_command_reference` after changing a command's docstring or options. The
part of the page above `MARKER` is written by hand, and is left as it is.
"""

import re
import textwrap
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import typer
from typer.core import TyperOption

from neardex.cli.app import COMMAND_GROUPS, HelpSection, app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
MARKER = "<!-- The rest is written by `python -m tools.make_command_reference`. -->\n"
EVERYWHERE = ("--quiet", "--help-all")  # The hand-written part describes these.
SHARED_BY = 3  # An option that this many commands have is described only once.


class Option(NamedTuple):
    """An option as the page shows it. Commands share an option if all of this is the same."""

    name: str
    spellings: str
    description: str
    section: str


def options_of(command) -> list[Option]:
    options = []
    for param in command.params:
        if isinstance(param, TyperOption) and param.opts[0] not in EVERYWHERE:
            spellings = ", ".join(param.opts + param.secondary_opts)
            if not param.is_flag:
                spellings += f" {param.metavar}"
            description = f"{param.help} Required." if param.required else param.help
            section = param.rich_help_panel or HelpSection.GENERAL
            options.append(Option(param.opts[0], spellings, description, section))
    return options


def as_markdown(text: str, bullet: str = "") -> str:
    """Fill a paragraph of help, and set its options and JSON examples as code."""
    text = re.sub(
        r"(`[^`]*`)|('\{.*\}'|(?<![\w-])--?[a-z][\w-]*)",
        lambda found: found[1] or f"`{found[2]}`",
        " ".join(text.split()),
    )
    indent = " " * len(bullet)
    return textwrap.fill(
        text, 100, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )


def option_list(options: list[Option]) -> str:
    items = (f"`{option.spellings}`: {option.description}" for option in options)
    return "\n".join(as_markdown(item, "- ") for item in items)


def name_shared(options: list[Option], shared: dict[str, list[Option]]) -> str:
    """Say which shared options a command takes, naming a section if it takes most of that."""
    names = []
    for section, members in shared.items():
        if section == HelpSection.PERFORMANCE:  # Nearly every command has some of these.
            continue
        taken = [option.name for option in members if option in options]
        if section == HelpSection.GENERAL or 2 * len(taken) <= len(members):
            names += taken
        else:
            link = f"[{section.lower()}](#{section.lower().replace(' ', '-')})"
            names.append(link if len(taken) == len(members) else f"most {link}")
    return as_markdown(f"Also: {', '.join(names)}.") if names else ""


def reference() -> str:
    """Return the generated part of the page."""
    commands = typer.main.get_command(app).commands
    options = {name: options_of(command) for name, command in commands.items()}
    uses = Counter(option for each in options.values() for option in each)
    common = {option for option, count in uses.items() if count >= SHARED_BY}
    shared = {
        section: [option for option in uses if option in common and option.section == section]
        for section in HelpSection
    }
    blocks = []
    for heading, names in COMMAND_GROUPS.items():
        blocks.append(f"## {heading}")
        for name in names:
            command = commands[name]
            usage = " ".join([name, *(each for each, _ in command.argument_rows())])
            summary, *paragraphs = command.split_help()[0].split("\n\n")
            paragraphs[:1] = [" ".join([f"`{usage}`: {summary}", *paragraphs[:1]])]
            blocks += [f"### `{name}`", *map(as_markdown, paragraphs)]
            blocks.append(option_list([each for each in options[name] if each not in common]))
            blocks.append(name_shared(options[name], shared))
    blocks.append("## Shared options")
    for section, members in shared.items():
        blocks += ["" if section == HelpSection.GENERAL else f"### {section}", option_list(members)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def updated_page() -> str:
    """Return the page as it should be."""
    preamble = PAGE.read_text("utf-8").partition(MARKER)[0]
    return f"{preamble}{MARKER}\n{reference()}"


if __name__ == "__main__":
    PAGE.write_text(updated_page(), "utf-8")
