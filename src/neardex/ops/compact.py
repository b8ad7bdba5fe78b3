"""Merging all segments, and giving the space of removed documents back."""

from neardex.store import merge, segments, writer
from neardex.store.session import Session


def compact(session: Session) -> None:
    session.require_no_block()
    # Each step of merging has its own transaction, so that other writers get their turns. A busy
    # writer could go on making new segments for ever, so the number of steps is fixed beforehand,
    # at more than enough to finish the merges under way and then to join what remains.
    with session.write() as transaction:
        writer.write_pending_segments(transaction)
        transaction.save_state()
        current = segments.load(transaction)
    steps = 4 * sum(each.postings for each in current) // merge.STEP_POSTINGS + 2 * len(current)
    for _ in range(steps):
        with session.write() as transaction:
            if not writer.merge_segments(transaction, merge_all=True):
                break
            transaction.save_state()
    with session.connect() as connection:
        connection.vacuum(session.store.statements.tables.names)
