"""The fleet, the ways to add to it, and one device."""
