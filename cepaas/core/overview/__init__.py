"""A tenant's activity at a glance."""
