"""Connections, locks and transactions on SQLite and PostgreSQL, with no knowledge of documents."""
