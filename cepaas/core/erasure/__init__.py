"""Erasing the data of a device or of a tenant."""
