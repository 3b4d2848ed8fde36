"""Units of energy and power, as files and messages spell them."""

import re
from functools import lru_cache

# kWh per unit; for a power, per unit held for an hour.
UNITS = {"Wh": 1e-3, "kWh": 1.0, "MWh": 1e3, "W": 1e-3, "kW": 1.0, "MW": 1e3, "mWh": 1e-6, "mW": 1e-6}

_UNIT = re.compile(
    r"(?<![^\W_])(?P<prefix>k ?|m)?w(?P<hours>[ ·⋅.*/_-]?h(?:r|our)?s?(?P<per_hour> ?/ ?h)?)?(?![^\W_])", re.IGNORECASE
)
_PRICE = re.compile(r"[$€£¢]|\b(price|cost|preis|kosten|prix|precio|eur|usd|gbp|chf)\b|(/|\bper)\W*[km]?wh?\b")
_FACTOR = re.compile(r"(\bx|\*|\u00d7) ?10|\b10{2,} ?[km]?w", re.IGNORECASE)


def spaced(name: str) -> str:
    """With spaces for underscores and between the words of camelCase. `kWh` is one word."""
    return re.sub(r"(?<=[a-z]{2})(?=[A-Z])|_", " ", name)


def is_price(name: str) -> bool:
    return bool(_PRICE.search(spaced(name).lower()))


def find_unit(text: str) -> str | None:
    """Of a text that is nothing else."""
    return _spelt(match) if (match := _UNIT.fullmatch(text.strip())) else None


def names_a_unit(name: str) -> bool:
    """Even one that is too unclear to use."""
    return _search(name) is not None


def unit_in(name: str) -> str | None:
    """Of a column or a field, unless its name leaves the scale in doubt."""
    return _spelt(match) if (match := _search(name)) and not _FACTOR.search(name) else None


@lru_cache
def agreed_unit(name: str, stated: str) -> str:
    """Of a value called `name`, beside a cell or a field that states its unit."""
    named = unit_in(name)
    unit = find_unit(stated)
    if named and stated and unit != named:
        raise ValueError(f"is {stated[:60]!r}, but the value is called {name!r}; pass --unit to say which is right")
    if not (unit := unit or named):
        raise ValueError(f"is {stated[:60]!r}, not one of Wh, kWh, MWh, W, kW and MW; pass --unit")
    return unit


def _search(name: str) -> re.Match[str] | None:
    """A lone W in a long name is more often a word than a unit, unless it comes last."""
    text = "" if is_price(name) else spaced(name)
    return next((match for match in _UNIT.finditer(text) if match[0] not in "wW" or _is_last(match)), None)


def _is_last(match: re.Match[str]) -> bool:
    return not any(map(str.isalnum, match.string[match.end() :]))


def _spelt(match: re.Match[str]) -> str | None:
    """Only capitals tell mega from milli: plugs send `power_mw`, and grids `load_mw`."""
    prefix = (match["prefix"] or "").strip().lower()
    if prefix == "m" and not match[0].startswith("MW"):
        return None
    return prefix.replace("m", "M") + "W" + "h" * bool(match["hours"] and not match["per_hour"])
