"""The raw history: what devices sent."""
