"""A backtest's scores as text, JSON and an HTML report, and the picture of a forecast."""
