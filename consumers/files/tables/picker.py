"""Picking a table's columns by their names or by the cells of its sample."""

import re
from collections.abc import Callable, Sequence

from metercast.consumers.files.tables.formats import Table
from metercast.consumers.files.tables.numbers import MISSING
from metercast.consumers.messages.units import spaced
from metercast.stream.errors import InputError

NONE = "none"  # a column flag takes this in place of a name, to say that there is no such column

_CELLS_TESTED = 20
_MOST_LISTED = 12


def words_of(name: str) -> list[str]:
    """Split a column's name into lower-case words: "startTime (UTC)" gives start, time and utc."""
    return re.findall(r"[^\W_]+", spaced(name).lower())


class Picker:
    """A table's columns, of which each can be picked once.

    The methods whose names start with `pick` take columns out of `free`. The others only look.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self.names = table.header.names
        self.words = [words_of(name) for name in self.names]
        self.cells = _filled_cells(table)
        self.free = [place for place, name in enumerate(self.names) if name or self.cells[place]]

    @property
    def has_header(self) -> bool:
        return self.table.header.line is not None

    def pick(self, places: list[int]) -> list[int]:
        picked = set(places)
        self.free = [place for place in self.free if place not in picked]
        return places

    def pick_named(self, flag: str, names: Sequence[str]) -> list[int]:
        """Pick the columns that the user named with `flag`. Each name must fit exactly one."""
        places = []
        for wanted in names:
            matches = [place for place, name in enumerate(self.names) if name.lower() == wanted.strip().lower()]
            if len(matches) != 1 and wanted != NONE:
                problem = "several columns are" if matches else "no column is"
                raise self.error(f"{flag}: {problem} called {wanted!r}; it has {self._all_listed()}")
            places += matches
        return self.pick(places)

    def pick_only(self, flag: str, candidates: list[int]) -> int:
        """Pick the only candidate. If there are several or none, ask the user to choose with `flag`."""
        if len(candidates) == 1:
            return self.pick(candidates)[0]
        advice = f"say which column to use with {flag}"
        if flag == "--value-column" and len(candidates) > 2:
            advice += ", or pass --wide if each is a meter"
        if candidates:
            raise self.error(f"{advice}; it could be {self.listed(candidates)}")
        raise self.error(f"{advice}; it has {self._all_listed()}")

    def with_words(self, test: Callable[[list[str]], object]) -> list[int]:
        """Return the free columns whose name, as a list of words, passes the test."""
        return [place for place in self.free if test(self.words[place])]

    def with_cells(self, test: Callable[[str], object]) -> list[int]:
        """Return the free columns whose cells mostly pass the test."""
        return [place for place in self.free if self.holds(place, test)]

    def holds(self, place: int, test: Callable[[str], object]) -> bool:
        """True if at least half of the column's first filled cells pass the test."""
        cells = self.cells[place][:_CELLS_TESTED]
        passed = sum(1 for cell in cells if test(cell))
        return len(cells) > 0 and passed >= len(cells) / 2

    def mentions(self, place: int, words: set[str]) -> bool:
        """True if the column's name has one of these words."""
        return not words.isdisjoint(self.words[place])

    def field_name(self, place: int) -> str:
        """Return the column's name as a reading's field is spelt: "Register kWh" gives register_kwh."""
        return "_".join(self.words[place])

    def listed(self, places: Sequence[int]) -> str:
        """Return the columns' names for an error message."""
        names = [repr(self.names[place][:40]) for place in places[:_MOST_LISTED]]
        if len(places) > _MOST_LISTED:
            names.append("…")
        return ", ".join(names)

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.table.label}: {problem}")

    def _all_listed(self) -> str:
        return self.listed(range(len(self.names)))


def _filled_cells(table: Table) -> list[list[str]]:
    """Return each column's cells in the sample, without those that stand for a missing value."""
    if not table.sample:
        return [[] for _ in table.header.names]
    missing = set(MISSING.to_pylist())
    return [[cell for cell in column if cell.lower() not in missing] for column in zip(*table.sample, strict=False)]
