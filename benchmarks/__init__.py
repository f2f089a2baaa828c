"""The engine beside Siddhi, in one run: `make bench`. docs/benchmarks.md describes the method."""
