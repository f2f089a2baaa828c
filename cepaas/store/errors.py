"""How the store says that it cannot work."""


class StoreError(RuntimeError):
    """The database cannot be used. The message is written for the operator."""
