"""Units of energy and power, as files and messages spell them."""

import re
from functools import lru_cache

# Each unit's size in kWh, or for a power, in kW.
UNITS = {"Wh": 1e-3, "kWh": 1.0, "MWh": 1e3, "W": 1e-3, "kW": 1.0, "MW": 1e3, "mWh": 1e-6, "mW": 1e-6}

_UNIT = re.compile(
    r"(?<![^\W_])"  # no letter or digit comes before
    r"(?P<prefix>k ?|m)?w"
    r"(?P<hours>[ ·⋅.*/_-]?h(?:r|our)?s?(?P<per_hour> ?/ ?h)?)?"
    r"(?![^\W_])",  # nor after
    re.IGNORECASE,
)
_PRICE = re.compile(r"[$€£¢]|\b(price|cost|preis|kosten|prix|precio|eur|usd|gbp|chf)\b|(/|\bper)\W*[km]?wh?\b")
_FACTOR = re.compile(r"(\bx|\*|\u00d7) ?10|\b10{2,} ?[km]?w", re.IGNORECASE)  # as in "kWh x 1000" or "100 Wh"


def is_power(unit: str) -> bool:
    """True if one of UNITS is a power, and False if it is an energy."""
    return unit.endswith("W")


def spaced(name: str) -> str:
    """Put spaces in place of underscores, and between the words of camelCase. `kWh` stays one word."""
    return re.sub(r"(?<=[a-z]{2})(?=[A-Z])|_", " ", name)


def is_price(name: str) -> bool:
    return bool(_PRICE.search(spaced(name).lower()))


def find_unit(text: str) -> str | None:
    """Return the unit if the text is a unit and nothing else: "KWH" gives kWh."""
    match = _UNIT.fullmatch(text.strip())
    return _standard_spelling(match) if match else None


def names_a_unit(name: str) -> bool:
    """True if the name of a column or a field has a unit in it, even one that is too unclear to use."""
    return _search_unit(name) is not None


def unit_in(name: str) -> str | None:
    """Return the unit in the name of a column or a field, unless the name leaves its scale in doubt."""
    match = _search_unit(name)
    if match is None or _FACTOR.search(name):
        return None
    return _standard_spelling(match)


@lru_cache
def agreed_unit(name: str, stated: str) -> str:
    """Return the unit of a value called `name`, beside a cell or a field that has `stated` as its unit.

    If the two disagree or neither is a unit, the ValueError's text is meant to follow that cell's name.
    """
    named_unit = unit_in(name)
    stated_unit = find_unit(stated)
    if named_unit and stated and stated_unit != named_unit:
        raise ValueError(f"is {stated[:60]!r}, but the value is called {name!r}; pass --unit to say which is right")
    unit = stated_unit or named_unit
    if unit is None:
        raise ValueError(f"is {stated[:60]!r}, not one of Wh, kWh, MWh, W, kW and MW; pass --unit")
    return unit


def _search_unit(name: str) -> re.Match[str] | None:
    if is_price(name):
        return None
    text = spaced(name)
    for match in _UNIT.finditer(text):
        # A lone W in a long name is more often a word than a unit, unless it comes last.
        is_last = not any(map(str.isalnum, text[match.end() :]))
        if is_last or match.group().lower() != "w":
            return match
    return None


def _standard_spelling(match: re.Match[str]) -> str | None:
    """Return the unit as UNITS spells it, or None if it may be either mega or milli."""
    prefix = (match["prefix"] or "").strip().lower()
    if prefix == "m":
        # Only capitals tell the two apart: plugs send `power_mw`, and grids `load_mw`.
        if not match.group().startswith("MW"):
            return None
        prefix = "M"
    is_energy = match["hours"] and not match["per_hour"]
    return f"{prefix}Wh" if is_energy else f"{prefix}W"
