"""docs/architecture.md is a map of the code, so everything that it names must be there."""

import re

from tests.support.environment import ROOT

NAMED = set(
    re.findall(r"`([\w./]+)`", re.sub(r"```.*?```", "", (ROOT / "docs/architecture.md").read_text(), flags=re.S))
)


def test_every_path_exists():
    paths = {name for name in NAMED if "/" in name or name.endswith(".py")}
    assert "stream/ingest/stages.py" in paths
    assert {path for path in paths if not (ROOT / path).exists()} == set()


def test_every_function_and_class_is_defined_in_a_file_that_the_page_names():
    files = [ROOT / name for name in NAMED if name.endswith(".py")]
    defined = set(re.findall(r"(?:def|class) (\w+)", "".join(path.read_text("utf-8") for path in files)))
    names = {name for name in NAMED if "/" not in name and re.match(r"[A-Z][a-z]|[a-z]+_[a-z_]+$", name)}
    assert "ingest_reading" in names
    parts = {part for name in names for part in name.split(".")}
    assert parts - defined == {"Messages", "humidity_pct"}  # These are met on the way, and defined elsewhere.
