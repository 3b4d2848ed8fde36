"""Files of readings, as utilities export them. docs/files.md says how each part is read."""
