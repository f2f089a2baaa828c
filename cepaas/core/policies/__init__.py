"""Policies for tenants, groups and devices."""
