"""Policies and quotas."""
