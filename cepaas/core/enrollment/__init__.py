"""Enrolling devices by the fleet."""
