"""Cells as numbers, with decimal points or commas and any thousands separator."""

import re
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from metercast.stream.errors import InputError

_SIGNS = ["", "?", "-", "--", "\u2013", "\\n"]
MISSING = pa.array([*_SIGNS, "na", "n/a", "#n/a", "nan", "null", "none", "nil", "no data", "unavailable", "unknown"])
_SPACES = "[ '\u00a0\u202f\u2019]"


def _pattern(decimal: str, thousands: str) -> str:
    return rf"^[+-]?([1-9]\d{{0,2}}({thousands}\d{{3}})+|\d*)({decimal}\d*)?([eE][+-]?\d+)?$"


PATTERNS = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}


def looks_like_number(text: str) -> bool:
    plain = re.sub(_SPACES, "", text)
    return any(map(str.isdigit, plain)) and any(re.match(pattern, plain) for pattern in PATTERNS.values())


def without_missing(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), MISSING), None, texts)


def tidied(texts: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.replace_substring_regex(texts, _SPACES, ""), "\u2212", "-")


def find_decimal(columns: Iterable[tuple[str, pa.Array, Callable[[int, str], InputError]]]) -> str:
    """Each column comes with its name, and a way to name a cell's line."""
    doubt = None
    for name, column, error in columns:
        decimal, index = _evidence(texts := tidied(without_missing(column)))
        if decimal:
            return decimal
        if index >= 0 and doubt is None:
            problem = f"{name} is {texts[index].as_py()!r}, which may be a decimal or a thousand"
            doubt = error(index, f"{problem}; pass --decimal point or comma")
    if doubt:
        raise doubt
    return "point"


def _evidence(texts: pa.Array) -> tuple[str | None, int]:
    """The convention of the first cell that only one fits, else None with the first cell that both read differently."""
    fits = {name: pc.match_substring_regex(texts, pattern) for name, pattern in PATTERNS.items()}
    if (index := pc.index(pc.xor(fits["point"], fits["comma"]), True).as_py()) >= 0:
        return "point" if fits["point"][index].as_py() else "comma", index
    return None, pc.index(pc.and_(fits["point"], pc.match_substring_regex(texts, "[.,]")), True).as_py()


def with_points(texts: pa.Array, decimal: str) -> pa.Array:
    """A cell that does not follow the convention gets a mark that no number has."""
    plain = pc.replace_substring(texts, "," if decimal == "point" else ".", "")
    return pc.if_else(pc.match_substring_regex(texts, PATTERNS[decimal]), pc.replace_substring(plain, ",", "."), "!")
