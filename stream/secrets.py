"""Passwords: read from the environment or a file, and kept out of every message."""

from pathlib import Path

from pydantic import SecretStr

HIDDEN = "***"


def secret_of(given: SecretStr | None, file: Path | None) -> str | None:
    if file:
        return file.read_text("utf-8").rstrip("\r\n")
    return given.get_secret_value() if given else None


def hide(text: object, *secrets: str | None) -> str:
    """Return a library's message without the secrets, which it may have quoted."""
    shown = str(text)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        shown = shown.replace(secret, HIDDEN)
    return shown
