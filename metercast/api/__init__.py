"""The Python API, and the jobs that it shares with the commands. `metercast` exports the public names.

Each public function turns its arguments into a `Job`, and hands that to the same code as the command of its name.
"""
