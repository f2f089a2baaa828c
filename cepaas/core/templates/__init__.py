"""Ready-made apps."""
