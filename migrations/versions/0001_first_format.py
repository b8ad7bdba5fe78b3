"""The first format."""

import sqlalchemy as sa
from alembic import context, op

revision = "0001"
down_revision = None


def upgrade() -> None:
    def create(name: str, *columns: sa.Column) -> None:
        # Only INTEGER makes a primary key the row's own address in SQLite.
        number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
        key = sa.Column("number", number, primary_key=True, autoincrement=False)
        op.create_table(context.config.attributes["prefix"] + name, key, *columns)

    def integers(names: str) -> list[sa.Column]:
        return [sa.Column(name, sa.BigInteger, nullable=False) for name in names.split()]

    def blob(name: str) -> sa.Column:
        return sa.Column(name, sa.LargeBinary, nullable=False)

    create("settings", *integers("scheme checksum"), sa.Column("settings", sa.Text, nullable=False))
    create("state", *integers("settings layout next_number documents flushed pending checksum"))
    id_type = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    create(
        "documents",
        sa.Column("id", id_type, nullable=False, unique=True),
        *integers("digest added_at checksum"),
        sa.Column("metadata", sa.Text, nullable=False),
        blob("signature"),
    )
    create("texts", *integers("checksum"), blob("data"))
    create("fingerprints", *integers("checksum"), blob("data"))
    create(
        "segments",
        *integers("kind token first last documents dead postings blocks low high target checksum"),
    )
    create("blocks", *integers("checksum"), blob("data"))
    create("removals", *integers("checksum"), blob("data"))
