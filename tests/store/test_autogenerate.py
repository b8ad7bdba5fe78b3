"""With `include_name`, Alembic's autogenerate sees an application's tables and none of ours."""

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from neardex import Index, include_name


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request, tmp_path):
    if request.param == "sqlite":
        engine = sa.create_engine(f"sqlite:///{tmp_path / 'app.db'}")
    else:
        url = sa.make_url(request.getfixturevalue("postgres").url)
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"options": "-c search_path=autogenerate"},
        )
        with engine.begin() as connection:
            connection.exec_driver_sql("CREATE SCHEMA autogenerate")
    yield engine
    engine.dispose()


def test_only_the_applications_own_changes_are_found(engine):
    for name in None, "tickets", "old_tickets_2":
        Index(engine, name=name).close()
    models = sa.MetaData()
    for name in "documents", "neardex_jobs", "obsolete":
        sa.Table(name, models, sa.Column("title", sa.Text, index=True))
    models.create_all(engine)
    models.remove(models.tables["obsolete"])

    def changes(**options):
        with engine.connect() as connection:
            context = MigrationContext.configure(connection, opts=options)
            return {(kind, each.name) for kind, each in compare_metadata(context, models)}

    own = {("remove_table", "obsolete"), ("remove_index", "ix_obsolete_title")}
    assert changes() > own | {("remove_index", "neardex_tickets_groups_by_name")}
    assert changes(include_name=include_name) == own
