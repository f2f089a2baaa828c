"""Trying a dead letter again."""
