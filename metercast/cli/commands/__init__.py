"""One module for each command, with a `main` that takes the arguments and the settings."""
