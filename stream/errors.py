"""Failures that the shell reports in one line, without a traceback."""


class InputError(Exception):
    """Bad input or settings. The message names the cause and, where there is one, the fix."""


class ServiceError(Exception):
    """Something outside the program, such as the broker, stops it from going on."""
