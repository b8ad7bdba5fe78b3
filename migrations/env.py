"""Alembic's entry point. `neardex.store.migrate` runs it, inside a transaction of its own."""

from alembic import context

attributes = context.config.attributes
context.configure(
    connection=attributes["connection"], version_table=attributes["prefix"] + "version"
)
with context.begin_transaction():
    context.run_migrations()
