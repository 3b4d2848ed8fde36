"""Backtests and their measures."""
