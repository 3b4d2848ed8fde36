"""Learners that follow the live feed beside the model."""
