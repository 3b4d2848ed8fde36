"""Cells as numbers, with decimal points or commas and any thousands separator."""

import re
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from metercast.stream.errors import InputError

_MISSING_SIGNS = ["", "?", "-", "--", "\u2013", "\\n"]
_MISSING_WORDS = ["na", "n/a", "#n/a", "nan", "null", "none", "nil", "no data", "unavailable", "unknown"]
MISSING = pa.array(_MISSING_SIGNS + _MISSING_WORDS)  # what stands for a missing value, in lower case
NOT_A_NUMBER = "!"
_GROUP_SEPARATORS = "[ '\u00a0\u202f\u2019]"  # spaces and apostrophes, as in 1 234 and 1'234
_TYPOGRAPHIC_MINUS = "\u2212"


def _number_pattern(decimal: str, thousands: str) -> str:
    return rf"^[+-]?([1-9]\d{{0,2}}({thousands}\d{{3}})+|\d*)({decimal}\d*)?([eE][+-]?\d+)?$"


_PATTERNS = {"point": _number_pattern(r"\.", ","), "comma": _number_pattern(",", r"\.")}  # by decimal mark


def looks_like_number(text: str) -> bool:
    plain = re.sub(_GROUP_SEPARATORS, "", text)
    return any(map(str.isdigit, plain)) and any(re.match(pattern, plain) for pattern in _PATTERNS.values())


def without_missing(texts: pa.Array) -> pa.Array:
    """Replace each text that stands for a missing value, such as "n/a", with null."""
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), MISSING), None, texts)


def tidied(texts: pa.Array) -> pa.Array:
    """Remove the spaces and apostrophes that group digits, and make a typographic minus a plain one."""
    return pc.replace_substring(pc.replace_substring_regex(texts, _GROUP_SEPARATORS, ""), _TYPOGRAPHIC_MINUS, "-")


def find_decimal(columns: Iterable[tuple[str, pa.Array, Callable[[int, str], InputError]]]) -> str:
    """Return the decimal mark, "point" or "comma", of the first cell that only one of the two can read.

    Each column comes as its name, its texts, and a function that makes an error about one of its rows. If no cell
    decides, but one such as 1.234 depends on the choice, the user is asked.
    """
    doubt = None
    for name, column, error_at in columns:
        texts = tidied(without_missing(column))
        fits_point = pc.match_substring_regex(texts, _PATTERNS["point"])
        fits_comma = pc.match_substring_regex(texts, _PATTERNS["comma"])
        deciding = _first_true(pc.xor(fits_point, fits_comma))
        if deciding is not None:
            return "point" if fits_point[deciding].as_py() else "comma"
        ambiguous = _first_true(pc.and_(fits_point, pc.match_substring_regex(texts, "[.,]")))
        if ambiguous is not None and doubt is None:
            problem = f"{name} is {texts[ambiguous].as_py()!r}, which may be a decimal or a thousand"
            doubt = error_at(ambiguous, f"{problem}; pass --decimal point or comma")
    if doubt:
        raise doubt
    return "point"


def with_points(texts: pa.Array, decimal: str) -> pa.Array:
    """Respell numbers with a decimal point and no thousands separator. Any other text becomes NOT_A_NUMBER."""
    thousands = "," if decimal == "point" else "."
    respelt = pc.replace_substring(pc.replace_substring(texts, thousands, ""), ",", ".")
    return pc.if_else(pc.match_substring_regex(texts, _PATTERNS[decimal]), respelt, NOT_A_NUMBER)


def _first_true(flags: pa.Array) -> int | None:
    index: int = pc.index(flags, True).as_py()
    return index if index >= 0 else None
