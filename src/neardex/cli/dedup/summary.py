"""The summary that `dedup` prints at its end."""

from neardex.cli.dedup.against import Against
from neardex.cli.dedup.outputs import DedupOutputs
from neardex.cli.output import format_fields
from neardex.cli.terminal import terminal
from neardex.cli.verdicts import VerdictLog
from neardex.plurals import format_count
from neardex.sources import Reading


def summarize(
    log: VerdictLog, reading: Reading, outputs: DedupOutputs, against: Against | None
) -> None:
    """Say how many records were kept, what was compared, and which groups were the largest."""
    total, dropped = log.counts.total(), log.counts["dropped"]
    kept = f"{total - dropped:,} of {format_count(total, 'document')}"
    if outputs.output is None:
        terminal.info(f"Would keep {kept}, and drop {dropped:,}. This was a dry run.")
    else:
        terminal.info(f"Kept {kept}, and dropped {dropped:,}.")
    if against:
        terminal.info(
            f"Of the dropped, {log.against_count:,} matched --against ({against.describe()}), and"
            f" {dropped - log.against_count:,} matched a kept document."
        )
    if against and against.short_count:
        terminal.warn(
            f"Warning: --against has {format_count(against.short_count, 'text')} too short to be"
            " found inside a longer record. To find those too, lower --passage-words."
        )
    # Beside records, such a file is more likely to be a list of texts, which would match nothing.
    for name in against.whole_texts if against and reading.text_fields else ():
        terminal.warn(
            f"Warning: {name} was read as one document. If each of its lines is one, index it with"
            " `neardex add --lines`, and give --against that index."
        )
    if outputs.writer and (unread := outputs.writer.unread_files):
        verb = "Copied" if outputs.writer.copies_unread else "Left out"
        terminal.warn(f"{verb} {format_count(len(unread), 'file')} that could not be compared.")
    if total:
        fields = format_fields(reading.text_fields)
        terminal.info(f"Compared the text in {fields}." if fields else "Compared the whole texts.")
    for line in log.describe_groups():
        terminal.info(line)
