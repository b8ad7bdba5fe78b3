"""The outputs of `dedup`: the kept records, and the list of those that were dropped."""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator

from neardex.cli.errors import UsageError
from neardex.cli.held_output import hold_stdout
from neardex.cli.options.common import OutputFormat
from neardex.cli.options.dedup import DedupCommandOptions
from neardex.cli.output import RowWriter, open_row_writer, resolve_format
from neardex.cli.terminal import escape_stdout
from neardex.cli.verdicts import AGAINST_COLUMN, DROPPED_COLUMNS
from neardex.outputs import STDOUT_NAMES, check_output_path, index_files, is_device
from neardex.sources import Reading, RecordWriter
from neardex.sources.formats import format_named_by
from neardex.sources.output import new_file


class DedupOutputs:
    """Checks the paths of the outputs at once, and later opens them and writes to them.

    Args:
        options: The command's options.
        inputs: The files and folders that the records come from.
        other_inputs: The other files that the command reads, which are never replaced either.
        index_path: The SQLite file of `--index`, if there is one.

    Attributes:
        output: Where the kept records go, or None in a dry run.
        writer: What writes them, once `copy_from` has been called.
    """

    def __init__(
        self,
        options: DedupCommandOptions,
        inputs: list[str],
        other_inputs: list[str],
        index_path: str | None,
    ) -> None:
        self._options = options
        self.output = None if options.dry_run else options.output
        self.writer: RecordWriter | None = None
        self._quoted = [*inputs, *other_inputs, *filter(None, [index_path])]
        self._protected = [*other_inputs, *(index_files(index_path) if index_path else ())]
        read = [*inputs, *other_inputs]
        if self.output is not None:
            check_output_path(
                self.output,
                overwrite=options.force,
                index_file=index_path,
                inputs=read,
                allow_folder=True,
            )
        if options.dropped is not None:
            check_output_path(
                options.dropped,
                overwrite=options.force,
                index_file=index_path,
                inputs=read,
                other_outputs=filter(None, [options.output]),
            )
            self._protected.append(options.dropped)

    @property
    def is_device(self) -> bool:
        """Whether the kept records go to standard output, a pipe or a device."""
        return self.output is not None and is_device(self.output)

    @property
    def can_be_discarded(self) -> bool:
        """What goes to a named pipe or a device cannot, but standard output can be held back."""
        return self.output in STDOUT_NAMES or not self.is_device

    def copy_from(self, reading: Reading) -> None:
        """Take the kept records from this reading, which must not have begun."""
        if self.output is not None:
            force = self._options.force
            self.writer = reading.writer(self.output, overwrite=force, protect=self._protected)

    @contextlib.contextmanager
    def open(self, *, holds_stdout: bool) -> Iterator[RowWriter | None]:
        """Complete the outputs only if the block succeeds. Give the writer of `--dropped`."""
        dropped = self._options.dropped
        with contextlib.ExitStack() as stack:
            if holds_stdout and {self.output, dropped} & set(STDOUT_NAMES):
                stack.enter_context(hold_stdout())
            if self.output in STDOUT_NAMES:
                stack.enter_context(escape_stdout())
            rows = None if dropped is None else stack.enter_context(self._open_dropped(dropped))
            if self.writer:
                stack.enter_context(self.writer)
            yield rows

    def write(self, keep_flags: Iterable[bool]) -> None:
        """Keep or drop each of the next records. A dry run only goes through the flags."""
        if self.writer:
            self.writer.write(keep_flags)
        else:
            deque(keep_flags, maxlen=0)

    @contextlib.contextmanager
    def _open_dropped(self, path: str) -> Iterator[RowWriter]:
        """Open the `--dropped` file, in the format that its name suggests."""
        suggested = format_named_by(path)
        if suggested not in (None, "text", "csv", "json", "jsonl"):
            raise UsageError(f"--dropped takes a .jsonl or a .csv file, not {path}.")
        format: OutputFormat = "csv" if suggested == "csv" else "jsonl"
        if path == "-":
            format = resolve_format(None)
        columns = (*DROPPED_COLUMNS, AGAINST_COLUMN) if self._options.against else DROPPED_COLUMNS
        with new_file(path, self._quoted) as file, open_row_writer(format, columns, file) as writer:
            yield writer
