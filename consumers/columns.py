"""Which of a table's columns hold what. A column is chosen without being named only where no other fits."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from consumers.settings import FileSettings, find_unit
from consumers.tables import Table
from stream.errors import InputError

EXTRAS = ("interval_s", "temperature_c", "humidity_pct", "estimated")
_TIME_WORDS = {"timestamp", "time", "datetime", "date", "start", "end", "ts", "ds"}
_METER_WORDS = {"meter", "meterid", "id", "nmi", "mpan", "lclid"}
_NOT_CONSUMPTION_WORDS = {"register", "cumulative", "export", "price", "cost"}


class Columns(NamedTuple):
    times: list[str]
    values: dict[str, str]  # with the unit of each
    meter: str | None
    extras: dict[str, str]  # by the field that each fills

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.times, *self.values, *filter(None, [self.meter]), *self.extras.values()]))


def choose_columns(table: Table, settings: FileSettings) -> Columns:
    if repeated := [name for name, count in Counter(filter(None, table.names)).items() if count > 1]:
        raise InputError(f"{table.path}: several columns are called {repeated[0]!r}")
    extras = {field: name for name in table.names if (field := "_".join(_words(name))) in EXTRAS}
    free = [name for name in table.names if name not in extras.values()]
    if any(_words(name) == ["channel"] for name in free):
        raise InputError(f"{table.path}: separate channels are not supported; give net energy, export negative")

    def choose(flag: str, given: tuple[str, ...], *tests: Callable[[list[str]], object]) -> list[str]:
        """The named columns, else the one that passes the first test that any column passes."""
        chosen = [_named(table, name, flag) for name in given]
        for test in () if given else tests:
            if chosen := [name for name in free if name and test(_words(name))]:
                break
        if not given and (len(chosen) > 1 or (not chosen and flag != "--meter-column")):
            found = f"it could be {_listed(chosen)}" if chosen else f"the first line has {_listed(table.names)}"
            raise InputError(f"{table.path}: say which column to use with {flag}; {found}")
        free[:] = [name for name in free if name not in chosen]
        return chosen

    times = choose("--time-column", settings.time_column, ["timestamp"].__eq__, _TIME_WORDS.intersection)
    values = choose(
        "--value-column",
        settings.value_column,
        _unit_in,
        lambda words: not _METER_WORDS.intersection(words) and words != _words(settings.meter_column or ""),
    )
    given_meter = (settings.meter_column,) if settings.meter_column else ()
    meter = choose("--meter-column", given_meter, ["meter", "id"].__eq__, _METER_WORDS.intersection)
    if not settings.value_column and _NOT_CONSUMPTION_WORDS.intersection(_words(values[0])):
        raise InputError(f"{table.path}: {values[0]!r} may not be energy used; if it is, name it with --value-column")
    if not settings.value_column and (exports := [name for name in free if "export" in _words(name)]):
        raise InputError(f"{table.path}: {exports[0]!r} would be ignored; give net energy, or pass --value-column")
    if settings.stamp == "start" and not settings.time_column and {"end", "ending"}.intersection(_words(times[0])):
        raise InputError(f"{table.path}: {times[0]!r} seems to end its intervals; pass --stamp end")
    return Columns(times, {name: _unit(table, name, settings) for name in values}, meter[0] if meter else None, extras)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:12]) + (", …" if len(names) > 12 else "")


def _named(table: Table, wanted: str, flag: str) -> str:
    matches = [name for name in table.names if name.lower() == wanted.strip().lower()]
    if len(matches) != 1:
        problem = "several columns are" if matches else "no column is"
        raise InputError(f"{table.path}: {flag}: {problem} called {wanted!r}; it has {_listed(table.names)}")
    return matches[0]


def _unit_in(words: list[str]) -> str | None:
    return next(filter(None, map(find_unit, words)), None)


def _unit(table: Table, name: str, settings: FileSettings) -> str:
    if unit := settings.unit or _unit_in(_words(name)):
        return unit
    raise InputError(f"{table.path}: the name of the column {name!r} gives no unit; pass --unit")
