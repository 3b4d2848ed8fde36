"""Forecasts added up by feeder and for the fleet. docs/totals.md has the rules.

`members` says which meter is on which feeder, and `book` holds their forecasts hour by hour. `closing` decides when an
hour gets its total, and `calibration` gives that its interval. The fleet is treated as one more feeder.
"""
