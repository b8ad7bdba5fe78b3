"""The files that a command writes, kept from overwriting anything that it needs."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from neardex.cli.failures import WrongCallError

if TYPE_CHECKING:
    from neardex.sources import Reading


def check_outputs(
    outputs: Mapping[str, str | None],
    *,
    force: bool,
    index_file: str | None,
    reading: "Reading | None",
    other_inputs: Iterable[str] = (),
) -> None:
    """Refuse, before any work, an output that is in use. `outputs` maps options to their paths."""
    from neardex.outputs import check_output_path, file_identity, index_files, is_device

    def names_of(path: str) -> set[object]:
        return {os.path.realpath(path), file_identity(path) or path}

    taken = [(path, "the index") for path in (index_files(index_file) if index_file else ())]
    taken += [(path, "an input") for path in other_inputs]
    for flag, path in outputs.items():
        if path is None or is_device(path):
            continue
        if not path:
            raise WrongCallError(f"{flag} needs a name.")
        uses = [use for other, use in taken if names_of(path) & names_of(other)]
        if reading and reading.reads(path):
            uses.append("an input")
        if uses:
            raise WrongCallError(f"{path} is {uses[0]}. Give {flag} another name.")
        if not os.path.isdir(os.path.dirname(os.path.realpath(path))):
            raise WrongCallError(f"{path} cannot be written: its folder does not exist.")
        if not force:
            check_output_path(path, overwrite=False, allow_folder=True)
        taken.append((path, f"the output of {flag}"))
