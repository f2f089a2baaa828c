"""Complex events and raw readings, and the page of one event."""
