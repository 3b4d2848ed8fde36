"""Rewrites the table in settings.md from the settings classes: `python docs/write_settings.py`."""

import json
from datetime import timedelta
from pathlib import Path

from metercast.settings import FIELDS

PAGE = Path(__file__).with_name("settings.md")
HEADER = "| key | default | meaning |\n|---|---|---|\n"


def _default(value: object) -> str:
    if value in (None, ()):
        return ""
    if isinstance(value, timedelta):
        return f"`{value.total_seconds():g}s`"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def page() -> str:
    keys = sorted(FIELDS, key=lambda key: key.rpartition(".")[0])
    rows = [f"| `{key}` | {_default(FIELDS[key].default)} | {FIELDS[key].description} |\n" for key in keys]
    return PAGE.read_text("utf-8").partition(HEADER)[0] + HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
