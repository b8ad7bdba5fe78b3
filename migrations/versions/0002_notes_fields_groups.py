"""Add the tables for notes on earlier inputs, indexed metadata, groups and marks."""

import secrets

import sqlalchemy as sa
from alembic import context, op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    prefix = context.config.attributes["prefix"]

    def key(name: str) -> sa.Column:
        integer = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
        return sa.Column(name, integer, primary_key=True, autoincrement=False)

    def checksum() -> sa.Column:
        return sa.Column("checksum", sa.BigInteger, nullable=False)

    op.create_table(
        f"{prefix}notes",
        key("number"),
        checksum(),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(f"{prefix}fields", key("number"), key("hash"), sqlite_with_rowid=False)
    op.create_index(f"{prefix}fields_by_hash", f"{prefix}fields", ["hash", "number"])
    text = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        f"{prefix}groups", key("number"), checksum(), sa.Column("name", text, nullable=False)
    )
    op.create_index(f"{prefix}groups_by_name", f"{prefix}groups", ["name", "number"])
    marks = op.create_table(
        f"{prefix}marks", key("number"), sa.Column("token", sa.BigInteger, nullable=False)
    )
    op.bulk_insert(marks, [{"number": 0, "token": secrets.randbits(63)}])
