"""Merging all segments, and giving the space of removed documents back."""

from neardex.store import merge, schema, segments, state, writer
from neardex.store.session import Session
from neardex.store.transaction import Transaction


def compact(session: Session) -> None:
    session.require_no_block()
    # Each step of merging has its own transaction, so that other writers get their turns. A busy
    # writer could go on making new segments for ever, so the number of steps is fixed beforehand,
    # at more than enough to finish the merges under way and then to join what remains.
    for _ in range(session.write(_flush)):
        if not session.write(_merge_step):
            break
    with session.connect() as connection:
        connection.vacuum(list(map(session.database.table_name, schema.TABLES)))


def _flush(transaction: Transaction) -> int:
    writer.write_pending_segments(transaction)
    current = segments.load(transaction)
    return 4 * sum(each.postings for each in current) // merge.STEP_POSTINGS + 2 * len(current)


def _merge_step(transaction: Transaction) -> bool:
    if has_merged := merge.advance_merges(transaction, merge.STEP_POSTINGS, merge_all=True):
        transaction.save_state(layout=state.new_token())
    return has_merged
