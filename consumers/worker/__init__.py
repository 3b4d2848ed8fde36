"""The worker behind `metercast run`: it polls readings and commits their forecasts, exactly once."""
