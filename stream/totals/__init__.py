"""Forecasts added up by feeder and for the fleet. docs/totals.md has the rules."""
