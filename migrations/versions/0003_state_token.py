"""Give the state row a token and the tokens before it, which take the place of the marks table.

`store/migrate.py` completes this migration, in the same transaction.
"""

import sqlalchemy as sa
from alembic import context, op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    prefix = context.config.attributes["prefix"]
    op.add_column(f"{prefix}state", sa.Column("token", sa.BigInteger))
    op.add_column(f"{prefix}state", sa.Column("history", sa.LargeBinary))
    op.drop_table(f"{prefix}marks")
