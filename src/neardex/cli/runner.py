"""Running a command: collecting its options beforehand, and reporting its errors afterwards."""

import dataclasses
import functools
import inspect
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import typer

from neardex.cli.errors import ExitStatus, UsageError, describe_error
from neardex.cli.formatting import hide_passwords
from neardex.cli.help import PlainHelpGroup
from neardex.cli.options.common import QuietOption
from neardex.cli.terminal import terminal

_KEYWORD_ONLY = inspect.Parameter.KEYWORD_ONLY


def wrap_command(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's function into one that Typer can call.

    Typer has no way for commands to share a group of options. Here a group is a dataclass. Each
    field of a dataclass parameter becomes an option, and the command is called with an instance
    that holds their values. Every command also gains `--quiet`.
    """
    option_groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            option_groups[name] = parameter.annotation
            for field in dataclasses.fields(parameter.annotation):
                parameters.append(_keyword_parameter(field.name, field.type, field.default))
        else:
            parameters.append(parameter.replace(kind=_KEYWORD_ONLY))
    parameters.append(_keyword_parameter("quiet", QuietOption, default=False))

    @functools.wraps(command)
    def wrapper(*, quiet: bool, **values: Any) -> None:
        # This is imported here so that --help does not wait for the logging module to load.
        from neardex.cli.compile_notice import show_compile_notice

        terminal.quiet = quiet
        for name, group in option_groups.items():
            fields = {field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            values[name] = group(**fields)
        with show_compile_notice():
            command(**values)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {}
    return wrapper


def _keyword_parameter(name: str, annotation: object, default: object) -> inspect.Parameter:
    return inspect.Parameter(name, _KEYWORD_ONLY, annotation=annotation, default=default)


class Application(PlainHelpGroup):
    """The top-level command, which turns every error into a message and an exit status.

    It prints Typer's errors too, because they quote arguments, and an argument can contain a
    password or control characters.
    """

    def main(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> NoReturn:
        self._arguments = sys.argv[1:] if args is None else args
        options["standalone_mode"] = False
        # On Windows, Typer would expand wildcards and variables even in --glob and --text.
        options["windows_expand_args"] = False
        try:
            sys.exit(super().main(args if self._arguments else ["--help"], *more, **options))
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
