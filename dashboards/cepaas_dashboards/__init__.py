"""Monitoring files, as package data: `prometheus/` holds scrape settings and alert rules."""
