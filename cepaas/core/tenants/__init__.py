"""Tenants: the walls between customers."""
