"""Synthetic meters, for the demo, the tests and pretraining."""
