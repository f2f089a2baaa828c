"""The database's Alembic revisions, which `cepaas.store.migrate` applies at start.

Revisions are numbered in order and only go forward. They import nothing from `cepaas`, whose models move on.
"""
