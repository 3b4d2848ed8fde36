"""A library's error as part of a one-line message."""

MAX_CHARACTERS = 200  # PyTorch lists every weight that does not fit, and advises at length on a GPU's errors.


def cause_of(error: Exception) -> str:
    return " ".join(str(error).split())[:MAX_CHARACTERS] or type(error).__name__
