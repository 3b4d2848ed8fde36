"""Readings into the meters' state. `apply.py` has the order of the stages."""
