"""One clock for both ends of a measurement, and the latencies that follow from it."""
