"""The first page: what needs attention, how much is flowing, and whether the server keeps up."""
