"""neardex can be used inside one of the application's own Alembic migrations."""

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

ENVIRONMENT = """
from alembic import context

context.configure(connection=context.config.attributes["connection"])
with context.begin_transaction():
    context.run_migrations()
"""
MIGRATION = """
import sqlalchemy as sa
from alembic import context, op

import neardex

revision, down_revision = "first", None


def upgrade():
    location = context.config.attributes["location"]
    {call}
    assert op.get_bind() is context.get_bind() is context.config.attributes["connection"]
    op.create_table("articles", sa.Column("id", sa.Integer))
"""


@pytest.mark.parametrize(
    "call", ["neardex.Index(location).close()", "list(neardex.dedup([('a', 'one two three')]))"]
)
def test_the_applications_migration_goes_on_after_ours(tmp_path, location, call):
    (tmp_path / "versions").mkdir()
    (tmp_path / "env.py").write_text(ENVIRONMENT)
    (tmp_path / "versions" / "first.py").write_text(MIGRATION.format(call=call))
    config = Config()
    config.set_main_option("script_location", str(tmp_path))
    engine = sa.create_engine("sqlite://")
    with engine.begin() as connection:
        config.attributes.update(connection=connection, location=location)
        command.upgrade(config, "head")
        assert sa.inspect(connection).get_table_names() == ["alembic_version", "articles"]
    engine.dispose()
