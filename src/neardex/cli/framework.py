"""What Typer lacks: option groups that commands share, help in sections, and safe errors."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from neardex.cli.failures import Status, explain
from neardex.cli.progress import announcing_compilation
from neardex.cli.terminal import screen, without_passwords

Quiet = Annotated[
    bool, typer.Option("--quiet", "-q", help="Show no progress or summary. Warnings still show.")
]
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--quiet`, and an option for each field of its dataclass parameters."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += (
                inspect.Parameter(each.name, _KEYWORD, default=each.default, annotation=each.type)
                for each in dataclasses.fields(parameter.annotation)
            )
        else:
            flat.append(parameter.replace(kind=_KEYWORD))
    flat.append(inspect.Parameter("quiet", _KEYWORD, default=False, annotation=Quiet))

    @functools.wraps(command)
    def call(*, quiet: bool, **values: Any) -> None:
        screen.quiet = quiet
        for name, group in groups.items():
            fields = {each.name: values.pop(each.name) for each in dataclasses.fields(group)}
            values[name] = group(**fields)
        with announcing_compilation():
            command(**values)

    call.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    call.__annotations__ = {}
    return call


class Command(TyperCommand):
    """Plain help, since rich takes longer to import than the rest of the command to run."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(name for name, _ in self._arguments()), "[OPTIONS]"]

    def _arguments(self) -> list[tuple[str, str]]:
        arguments = (each for each in self.params if isinstance(each, TyperArgument))
        return [(str(each.metavar), str(each.help)) for each in arguments]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        description, _, examples = (self.help or "").partition("\n\nExamples:\n")
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(description)
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line.strip()}\n" for line in examples.splitlines()))

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": self._arguments(), "Options": []}
        for each in self.get_params(ctx):
            if isinstance(each, TyperOption) and (record := each.get_help_record(ctx)):
                sections.setdefault(each.rich_help_panel or "Options", []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


class Application(TyperGroup):
    """Every way of ending comes through here, so that every message is made safe to show."""

    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> NoReturn:
        self._arguments = sys.argv[1:] if args is None else args
        options["standalone_mode"] = False
        try:
            sys.exit(super().main(args if self._arguments else ["--help"], *more, **options))
        except typer.TyperException as error:
            context = getattr(error, "ctx", None)
            hint = [f"Try '{context.command_path} --help'."] if context else []
            self._end(Status.WRONG_CALL, [f"Error: {error.format_message()}", *hint])

    def invoke(self, ctx: Any) -> None:
        try:
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except (typer.Exit, typer.TyperException):
            raise
        except (Exception, KeyboardInterrupt) as error:
            self._end(*explain(error))

    def _end(self, status: Status, lines: list[str]) -> NoReturn:
        for line in lines:
            screen.warn(without_passwords(line, self._arguments))
        sys.exit(int(status))
