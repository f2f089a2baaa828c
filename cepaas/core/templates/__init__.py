"""Ready-made apps, each with a few blanks to fill."""
