"""The worker behind `metercast run`: it polls readings and commits their forecasts, exactly once.

A reading's way starts in `worker`, which polls it, and goes on in `transaction`, which decodes it, steps the engine and
commits. Before that, `partitions` has taken its partition over, with the state that `restore` read.
"""
