"""Add the tables for notes, indexed metadata, groups and marks, and drop the B-tree on all ids.

`store/open.py` and `store/upgrade.py` complete this migration, in the same transaction.
"""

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
    op.create_table(
        f"{prefix}marks", key("number"), sa.Column("token", sa.BigInteger, nullable=False)
    )

    documents = f"{prefix}documents"
    if context.config.attributes["dialect"] == "sqlite":
        # SQLite cannot drop a constraint, so the rows will be moved to a new table.
        op.rename_table(documents, f"{documents}_0001")
        integers = ("digest", "added_at", "checksum")
        op.create_table(
            documents,
            key("number"),
            sa.Column("id", sa.Text, nullable=False),
            *(sa.Column(name, sa.BigInteger, nullable=False) for name in integers),
            sa.Column("metadata", sa.Text, nullable=False),
            sa.Column("signature", sa.LargeBinary, nullable=False),
        )
    else:
        op.drop_constraint(f"{documents}_id_key", documents)
    # `store/generated_ids.py` must repeat these conditions exactly for the index to be used.
    pattern = "*:[0-9]*:" + "[0-9a-f]" * 12
    op.create_index(
        f"{prefix}generated_ids",
        documents,
        ["id"],
        sqlite_where=sa.text(f"(id GLOB '{pattern}' OR id GLOB '{pattern}@*')"),
        postgresql_where=sa.text("id ~ ':[0-9]+:[0-9a-f]{12}(@|$)'"),
    )
