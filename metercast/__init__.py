"""The shell: commands, settings, metrics and reports. It wires the other packages together."""
