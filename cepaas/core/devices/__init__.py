"""Devices: what sends readings."""
