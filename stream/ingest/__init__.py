"""Readings into the meters' state. Start with `stages.py`, which takes one reading through the stages in order."""
