"""The totals service: all of the forecasts topic in, totals out. `stream.totals` does the arithmetic."""
