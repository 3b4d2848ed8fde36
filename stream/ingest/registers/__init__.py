"""Register totals, power samples and separate channels into net interval energy."""
