"""Alembic's entry point. It only writes the SQL, and `neardex.store.migrate` runs that."""

from alembic import context

attributes = context.config.attributes
context.configure(
    dialect_name=attributes["dialect"],
    version_table=attributes["prefix"] + "version",
    literal_binds=True,
    transactional_ddl=False,
)
# Without a connection SQLAlchemy assumes the newest SQLite, but RETURNING came only in 3.35.
context.get_context().dialect.insert_returning = False
context.run_migrations()
