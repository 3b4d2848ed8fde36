"""The stage that converts: register totals, power samples and separate channels into net interval energy."""
