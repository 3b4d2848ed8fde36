"""The steps that need a meter's rows together. `timeline.py` runs them for a file, and `pieces.py` for a piece of one.

In order: `lengths`, `zones`, `checks`, `power`, `parts` and `directions`. Only `read` and `inspect` go on to `netting`.
"""
