"""The engine role: reads the queue, runs each tenant's pipeline, and writes the history and checkpoints."""
