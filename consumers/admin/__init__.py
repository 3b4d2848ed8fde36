"""Exporting and importing meters while a group's workers are stopped, and erasing them at any time."""
