"""Simulated sensors and gateways."""
