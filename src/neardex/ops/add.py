"""Adding one batch of documents."""

from neardex.ingest.batch import Batch
from neardex.ops.plan import WritePlan, WriteResult
from neardex.store.transaction import Transaction


def add_batch(
    transaction: Transaction, batch: Batch, *, replace: bool, stop_at_error: bool
) -> WriteResult:
    """Store the documents of a signed batch, except those whose ids do not allow it."""
    plan = WritePlan(transaction, batch, replace=replace, stop_at_error=stop_at_error)
    for row in plan.rows_with_shared_ids():  # Every other row is simply added.
        if outcome := plan.outcome_of_storing(row):
            plan.decide(row, outcome)
        else:
            plan.refuse(row)
        if plan.stopped:
            break
    return plan.write()
