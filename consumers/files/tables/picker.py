"""A table's columns, to be picked by name or by content. Each is picked once."""

import re
from collections.abc import Callable, Sequence

from metercast.consumers.files.tables.formats import Table
from metercast.consumers.files.tables.numbers import MISSING
from metercast.consumers.messages.units import spaced
from metercast.stream.errors import InputError

NONE = "none"  # in place of a column's name


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", spaced(name).lower())


class Picker:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.names = table.header.names
        self.words = list(map(words_of, self.names))
        missing = set(MISSING.to_pylist())
        columns = zip(*table.sample, strict=False)
        self.cells = [[cell for cell in column if cell.lower() not in missing] for column in columns]
        self.cells += [[]] * len(self.names)
        self.free = [place for place, name in enumerate(self.names) if name or self.cells[place]]

    def named(self, flag: str, names: Sequence[str]) -> list[int]:
        places = []
        for wanted in names:
            matches = [place for place, name in enumerate(self.names) if name.lower() == wanted.strip().lower()]
            if len(matches) != 1 and wanted != NONE:
                problem = "several columns are" if matches else "no column is"
                raise self.error(f"{flag}: {problem} called {wanted!r}; it has {self.listed(range(len(self.names)))}")
            places += matches
        return self.use(places)

    def called(self, test: Callable[[list[str]], object]) -> list[int]:
        return [place for place in self.free if test(self.words[place])]

    def mostly(self, test: Callable[[str], object]) -> list[int]:
        return [place for place in self.free if self.holds(place, test)]

    def holds(self, place: int, test: Callable[[str], object]) -> bool:
        cells = self.cells[place][:20]
        return bool(cells) and sum(map(bool, map(test, cells))) >= len(cells) / 2

    def one(self, flag: str, places: list[int]) -> list[int]:
        if len(places) != 1:
            found = f"it could be {self.listed(places)}" if places else f"it has {self.listed(range(len(self.names)))}"
            wide = ", or pass --wide if each is a meter" * (len(places) > 2 and flag == "--value-column")
            raise self.error(f"say which column to use with {flag}{wide}; {found}")
        return self.use(places)

    def use(self, places: list[int]) -> list[int]:
        used = set(places)
        self.free = [place for place in self.free if place not in used]
        return places

    def listed(self, places: Sequence[int]) -> str:
        return ", ".join(repr(self.names[place][:40]) for place in places[:12]) + (", …" if len(places) > 12 else "")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.table.label}: {problem}")
