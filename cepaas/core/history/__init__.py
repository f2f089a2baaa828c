"""What the engine left behind: complex events and dead letters."""
