"""Which of a table's columns hold what. A column is chosen without being named only where no other fits."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from consumers.files.numbers import MISSING, looks_like_number
from consumers.files.stamps import DAY_S, has_time, looks_like_date, seconds_of_day, zone_offsets
from consumers.files.tables import Table
from consumers.settings import FileSettings, find_unit
from stream.calendar import HOUR
from stream.errors import InputError
from stream.readings import KINDS

EXTRAS = ("interval_s", "temperature_c", "humidity_pct", "estimated", "channel")
_TIME_WORDS = {"timestamp", "time", "datetime", "date", "start", "end", "ts", "ds", "epoch"}
_HOUR_WORDS = {"hour", "hr", "he", "hora", "heure", "stunde", "uur", "ora"}
_END_WORDS = {"end", "ending", "to", "until", "ende", "enddatum", "bis", "fin", "he"}
_METER_WORDS = {"meter", "meterid", "id", "nmi", "mpan", "lclid", "cups", "ean", "esiid", "prm", "pod"}
_NOT_METER_WORDS = {
    "holiday",
    "tariff",
    "rate",
    "quality",
    "status",
    "type",
    "row",
    "reading",
    "record",
    "event",
    "unit",
}
_EXPORT_WORDS = {"export", "exported", "returned", "einspeisung", "teruglevering"}
_NOT_CONSUMPTION_WORDS = {"register", "cumulative", "price", "cost", "generation", "solar", "pv", *_EXPORT_WORDS}
_UNIT_NAMES = {"unit", "units", "uom", "einheit", "unite", "unité", "unidad", "eenheid"}


@dataclass
class Columns:
    """By place. A unit of None is in the row."""

    times: list[int] = field(default_factory=list)  # joined into one stamp
    values: dict[int, str | None] = field(default_factory=dict)  # with the unit of each
    exports: dict[int, str | None] = field(default_factory=dict)
    meter: int | None = None
    unit: int | None = None
    extras: dict[str, int] = field(default_factory=dict)  # by the field that each fills
    layout: str = "long"  # or "plain", "wide", or "days", whose values are the day's intervals in order
    interval_s: int = 0  # of "days"

    @property
    def places(self) -> list[int]:
        single = [place for place in (self.meter, self.unit) if place is not None]
        return list(dict.fromkeys([*self.times, *self.values, *self.exports, *single, *self.extras.values()]))


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())


def choose_columns(table: Table, settings: FileSettings) -> Columns:
    return _Choice(table, settings).columns


class _Choice:
    def __init__(self, table: Table, settings: FileSettings) -> None:
        self._table, self._settings, self._names = table, settings, table.header.names
        self._words = list(map(words_of, self._names))
        missing = MISSING.to_pylist()
        self._cells = [
            [cell for cell in column if cell.lower() not in missing] for column in zip(*table.sample, strict=False)
        ]
        self._cells += [[]] * len(self._names)
        self._free = [place for place, name in enumerate(self._names) if name or self._cells[place]]
        self.columns = columns = Columns()
        columns.extras = {name: place for place in self._free if (name := "_".join(self._words[place])) in EXTRAS}
        self._use(list(columns.extras.values()))
        given_meter = self._named("--meter-column", [settings.meter_column] if settings.meter_column else [])
        given, exports = (
            self._named("--value-column", settings.value_column),
            self._named("--export-column", settings.export_column),
        )
        day, columns.interval_s = ([], 0) if given or settings.wide else self._intervals_of_a_day()
        columns.times = self._named("--time-column", settings.time_column) or self._times(is_date=bool(day))
        columns.times += self._zone()
        columns.unit = next((place for place in self._free if self._names[place].lower() in _UNIT_NAMES), None)
        self._use([] if columns.unit is None else [columns.unit])
        if day:
            columns.layout, values = "days", day
        elif settings.wide:
            columns.layout, values = "wide", given or self._wide()
        elif not given and (plain := self._plain()):
            columns.layout, values = "plain", plain
        else:
            exports = exports or ([] if given else self._exports())
            values = given or self._value()
        columns.values, columns.exports = ({place: self._unit(place) for place in some} for some in (values, exports))
        columns.meter = next(iter(given_meter or ([] if settings.wide else self._meter())), None)
        if settings.wide and (exports or given_meter):
            raise self._error("with --wide each column is a meter, so it takes no --meter-column or --export-column")
        counts = Counter(map(str.lower, self._names))
        if repeated := [name for place in columns.places if (name := self._names[place]) and counts[name.lower()] > 1]:
            raise self._error(f"several columns are called {repeated[0]!r}")

    def _times(self, is_date: bool) -> list[int]:
        dates = [place for place in self._mostly(looks_like_date) if self._is_time(place)]
        dates = self._with(["timestamp"].__eq__) or dates or self._with(_TIME_WORDS.intersection)
        (date,) = self._one("--time-column", self._by_edge(dates))
        if is_date or any(map(_is_within_a_day, self._cells[date])) or not any(map(looks_like_date, self._cells[date])):
            return self._checked_edge([date])
        clocks = self._mostly(lambda cell: seconds_of_day(cell) is not None)
        clocks = clocks or [
            place for place in self._with(_HOUR_WORDS.intersection) if place in self._mostly(str.isdigit)
        ]
        return self._checked_edge(
            [
                date,
                *(
                    self._one("--time-column, once for the date and once for the time", self._by_edge(clocks))
                    if clocks
                    else []
                ),
            ]
        )

    def _is_time(self, place: int) -> bool:
        """A long number may as well be an id."""
        is_number = self._cells[place][0].replace(".", "", 1).isdigit()
        return not is_number or bool(_TIME_WORDS.intersection(self._words[place])) or self._table.header.line is None

    def _by_edge(self, places: list[int]) -> list[int]:
        """Of a start and an end, the one that `stamp` names."""
        fitting = [place for place in places if self._is_end(place) == (self._settings.stamp == "end")]
        return fitting if len(places) == 2 and len(fitting) == 1 else places

    def _is_end(self, place: int) -> bool:
        return bool(_END_WORDS.intersection(self._words[place]))

    def _checked_edge(self, places: list[int]) -> list[int]:
        if self._settings.stamp == "start" and self._is_end(places[-1]):
            raise self._error(f"{self._names[places[-1]]!r} seems to end its intervals; pass --stamp end")
        return places

    def _zone(self) -> list[int]:
        """A column such as EDT or EST tells the autumn's two hours apart."""
        known = zone_offsets(self._settings.stamp_zone)
        places = [place for place in self._with({"zone", "timezone", "tz"}.intersection) if self._cells[place]]
        return self._use([place for place in places if all(cell.lower() in known for cell in self._cells[place])][:1])

    def _intervals_of_a_day(self) -> tuple[list[int], int]:
        """Headers that are times of day, or count its hours or intervals. The autumn's long day may add an hour."""
        clocks = {place: seconds_of_day(self._names[place]) for place in self._free}
        labels = {place: float(seconds) for place, seconds in clocks.items() if seconds is not None}
        if not (is_clock := len(labels) >= 23):
            matches = {
                place: re.fullmatch(r"[^\d]{0,12}?(\d{1,4}(?:\.\d+)?)(?:\D{0,8})", self._names[place])
                for place in self._free
            }
            labels = {place: float(match[1]) for place, match in matches.items() if match}
        if len(labels) < 24 or any(":" in cell and _is_within_a_day(cell) for cell in chain(*self._table.sample[:5])):
            return [], 0
        per_hour, numbers = len(labels) // (25 if len(labels) % 24 else 24), np.array(list(labels.values()))
        steps = np.diff(numbers) % DAY_S
        is_even = np.allclose(steps, steps[0], atol=0.02) and numbers[0] <= max(steps[0], 1)
        if (
            not is_even
            or HOUR % per_hour
            or len(labels) not in (24 * per_hour, 25 * per_hour)
            or (is_clock and steps[0] * per_hour != HOUR)
        ):
            if is_clock:
                raise self._error(
                    "its headers are times, but not those of one whole day in order; name them with --value-column"
                )
            return [], 0
        return self._use(list(labels)), HOUR // per_hour

    def _plain(self) -> list[int]:
        """The value fields of a reading, where there is more than `kwh` or `kw` alone."""
        places = self._with(lambda words: "_".join(words) in KINDS)
        return self._use(places) if len(places) > 1 or any("register" in self._words[place] for place in places) else []

    def _wide(self) -> list[int]:
        numeric = set(self._mostly(looks_like_number))
        if places := [
            place for place in self._free if self._names[place] and (place in numeric or not self._cells[place])
        ]:
            return self._use(places)
        raise self._error("--wide finds no column of numbers")

    def _exports(self) -> list[int]:
        places = self._with(lambda words: _EXPORT_WORDS.intersection(words) and not {"price", "cost"} & {*words})
        if len(places) > 1:
            raise self._error(
                f"say which to use with --value-column and --export-column; it has {self._listed(self._free)}"
            )
        return self._use(places)

    def _value(self) -> list[int]:
        with_unit = self._with(lambda words: unit_in(words) and not {"price", "cost", "per"} & {*words})
        numeric = [place for place in self._free if place in self._mostly(looks_like_number) or not self._cells[place]]
        others = [place for place in self._free if not _METER_WORDS.intersection(self._words[place])]
        (place,) = self._one("--value-column", with_unit or [place for place in others if place in numeric] or others)
        if _NOT_CONSUMPTION_WORDS.intersection(self._words[place]) and not self._settings.cumulative:
            raise self._error(
                f"{self._names[place]!r} may not be energy used; if it is, name it with --value-column, "
                "or pass --cumulative for a register"
            )
        return [place]

    def _meter(self) -> list[int]:
        places = self._with(["meter", "id"].__eq__)
        places = places or self._with(lambda words: _METER_WORDS & {*words} and not _NOT_METER_WORDS & {*words})
        if self._table.header.line is None:
            places = [place for place in self._free if self._cells[place]]
        return self._one("--meter-column", places) if places else []

    def _unit(self, place: int) -> str | None:
        if self.columns.layout == "plain":
            return unit_in(self._words[place])
        if (unit := self._settings.unit or unit_in(self._words[place])) or self.columns.unit is not None:
            return unit
        raise self._error(f"the name of the column {self._names[place]!r} gives no unit; pass --unit")

    def _named(self, flag: str, names: Sequence[str]) -> list[int]:
        places = []
        for wanted in names:
            matches = [place for place, name in enumerate(self._names) if name.lower() == wanted.strip().lower()]
            if len(matches) != 1:
                problem, found = (
                    "several columns are" if matches else "no column is",
                    self._listed(range(len(self._names))),
                )
                raise self._error(f"{flag}: {problem} called {wanted!r}; it has {found}")
            places += matches
        return self._use(places)

    def _with(self, test: Callable[[list[str]], object]) -> list[int]:
        return [place for place in self._free if test(self._words[place])]

    def _mostly(self, test: Callable[[str], object]) -> list[int]:
        samples = {place: self._cells[place][:20] for place in self._free}
        return [
            place for place, cells in samples.items() if cells and sum(map(bool, map(test, cells))) >= len(cells) / 2
        ]

    def _one(self, flag: str, places: list[int]) -> list[int]:
        if len(places) != 1:
            found = (
                f"it could be {self._listed(places)}" if places else f"it has {self._listed(range(len(self._names)))}"
            )
            wide = ", or pass --wide if each is a meter" * (len(places) > 2 and flag == "--value-column")
            raise self._error(f"say which column to use with {flag}{wide}; {found}")
        return self._use(places)

    def _use(self, places: list[int]) -> list[int]:
        used = set(places)
        self._free = [place for place in self._free if place not in used]
        return places

    def _listed(self, places: Sequence[int]) -> str:
        return ", ".join(repr(self._names[place][:40]) for place in places[:12]) + (", …" if len(places) > 12 else "")

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._table.label}: {problem}")


def _is_within_a_day(cell: str) -> bool:
    return has_time(cell) and not re.search(r"[ T]0?0:00(:00(\.0+)?)?$", cell)


def unit_in(words: list[str]) -> str | None:
    """A lone w or W in a long name is more often a word than a unit, unless it comes last."""
    return next(filter(None, (find_unit(word) for word in words if word != "w" or word == words[-1])), None)
