"""Writing options back out as the words of a command line, for a command that suggests one."""

from collections.abc import Mapping
from typing import Any

# These options can be repeated, so their flags are in the singular.
_FLAG_NAMES = {"text_fields": "text-field", "metadata_fields": "metadata-field"}


def as_flags(options: Mapping[str, Any]) -> list[str]:
    """Turn `{"k": 2, "fold": False}` into `["--k", "2", "--no-fold"]`. None is left out."""
    words = []
    for name, value in options.items():
        flag = _FLAG_NAMES.get(name, name.replace("_", "-"))
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif value is not None:
            for each in value if isinstance(value, list) else [value]:
                words += [f"--{flag}", str(each)]
    return words


def given_options(group: Any) -> dict[str, Any]:
    """Return the options of a group, such as `InputOptions`, that differ from their defaults."""
    defaults = vars(type(group)())
    return {name: value for name, value in vars(group).items() if value != defaults[name]}
