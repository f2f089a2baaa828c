"""Drafts run over past readings."""
