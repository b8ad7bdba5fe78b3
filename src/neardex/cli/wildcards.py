"""Expanding wildcards in SOURCE arguments on Windows, whose shells leave that to the program."""

import glob
import os

SHELL_EXPANDS_WILDCARDS = os.name != "nt"


def expand_wildcards(sources: list[str] | None) -> list[str] | None:
    """Replace each pattern with the paths that it matches, unless the shell has done so."""
    if SHELL_EXPANDS_WILDCARDS or not sources:
        return sources
    return [path for source in sources for path in _matches(os.path.expanduser(source))]


def _matches(pattern: str) -> list[str]:
    # On Windows only * and ? are wildcards, and brackets are common in names.
    return sorted(glob.glob(pattern.replace("[", "[[]"), recursive=True)) or [pattern]
