"""Connections, locks and transactions on SQLite and PostgreSQL. Nothing here knows of documents."""
