"""Exporting, importing and erasing meters while a group's workers are stopped."""
