"""The rule that keeps the meter record easy to follow: each group of fields has one module that writes it."""

import ast
import re
from collections import defaultdict
from typing import get_type_hints

from metercast.stream.meters.layout import METER, MeterState
from tests.support.environment import ROOT

GROUPS = get_type_hints(MeterState)
STREAM = ROOT / "stream"


def group_of(expression, aliases):
    """Return the group that an expression such as `meter.ring.newest_hour` lies in, or None."""
    match expression:
        case ast.Attribute(ast.Name("meter") | ast.Subscript(ast.Name("meters")), name) if name in GROUPS:
            return name
        case ast.Attribute(inner) | ast.Subscript(inner):
            return group_of(inner, aliases)
        case ast.Name(name):
            return aliases.get(name)
    return None


def groups_written_by(function):
    aliases = {}
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Name(name)], value):
                aliases[name] = group_of(value, aliases)
    for node in ast.walk(function):
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            yield group_of(node, aliases)


def test_the_spans_of_pages_keep_the_order_of_released_exports():
    assert METER["pages"].names[:2] == ("ring", "raw")


def test_each_group_is_written_only_by_the_module_that_it_names():
    writers = defaultdict(set)
    for path in STREAM.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.FunctionDef):
                for group in groups_written_by(node):
                    writers[group].add(path.relative_to(STREAM).as_posix())
    del writers[None]
    named = {name: set(re.findall(r"`([\w/]+\.py)`", group.__doc__)) for name, group in GROUPS.items()}
    # Others hand a span of pages to the store's `take_pages`, and never assign to it.
    assert named.pop("pages") == {"meters/store.py"}
    assert writers == named
