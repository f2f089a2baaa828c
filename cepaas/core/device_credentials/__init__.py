"""A device's credentials."""
