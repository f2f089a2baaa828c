"""The metrics that the core works out from the database and the queue, rather than counts as things happen."""
