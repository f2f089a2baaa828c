"""Apps' tables: edited through the log, and read from the engine's copy."""
