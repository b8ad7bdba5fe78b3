"""Alembic's entry point. It only writes the SQL, and `neardex.store.migrate` runs that."""

from alembic import context

attributes = context.config.attributes
context.configure(
    dialect_name=attributes["dialect"],
    version_table=attributes["prefix"] + "version",
    literal_binds=True,
    transactional_ddl=False,
)
context.run_migrations()
