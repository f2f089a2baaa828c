"""How long each tenant keeps its history."""
