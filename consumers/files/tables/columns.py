"""Which of a table's columns hold what. A column is chosen without being named only where no other fits."""

from collections import Counter
from dataclasses import dataclass, field

from metercast.consumers.files.tables.formats import Table
from metercast.consumers.files.tables.numbers import looks_like_number
from metercast.consumers.files.tables.picker import NONE, Picker
from metercast.consumers.files.tables.time_columns import Times, choose_times, intervals_of_a_day
from metercast.consumers.messages.channels import REACTIVE
from metercast.consumers.messages.units import is_price, names_a_unit, unit_in
from metercast.consumers.settings import FileSettings
from metercast.stream.readings import CHANNELS, KINDS

EXTRAS = ("interval_s", "temperature_c", "humidity_pct", "estimated", "channel")
SHEET = "@sheet"  # in place of the meter's column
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
_IMPORT_WORDS = {"import", "imported", "delivered", "bezug", "afname", "levering"}
_EXPORT_WORDS = {"export", "exported", "returned", "einspeisung", "teruglevering", "injectie", "injection"}
_NET_WORDS = {"net", "netto", "saldo"}
_USAGE_WORDS = {"usage", "consumption", "energy", "verbrauch", "verbruik", "consommation", "consumo", *_IMPORT_WORDS}
_NOT_USAGE_WORDS = {"register", "cumulative", "price", "cost", "contracted", "generation", "solar", "pv"}
_UNIT_NAMES = {"unit", "units", "uom", "einheit", "unite", "unité", "unidad", "eenheid"}
_MOST_PARTS = 255  # a row numbers its series in a byte


@dataclass
class Columns:
    """By place. A unit of None is in the row."""

    times: Times
    values: dict[int, str | None] = field(default_factory=dict)  # with the unit of each
    exports: dict[int, str | None] = field(default_factory=dict)
    meter: int | None = None
    unit: int | None = None
    channel: int | None = None  # with labels of the file's own, unlike the extra `channel`
    extras: dict[str, int] = field(default_factory=dict)  # by the field that each fills
    layout: str = "long"  # or "plain", "wide", or "days", whose values are the day's intervals in order
    interval_s: int = 0  # of "days"

    @property
    def places(self) -> list[int]:
        single = [place for place in (self.times.zone, self.meter, self.unit, self.channel) if place is not None]
        return list(dict.fromkeys([*self.times.places, *self.values, *self.exports, *single, *self.extras.values()]))


def choose_columns(table: Table, settings: FileSettings) -> Columns:
    return _Choice(table, settings).columns


class _Choice(Picker):
    def __init__(self, table: Table, settings: FileSettings) -> None:
        super().__init__(table)
        self._settings = settings
        meter = self.named("--meter-column", [name for name in [settings.meter_column] if name and name != SHEET])
        given = self.named("--value-column", settings.value_column)
        exports = self.named("--export-column", settings.export_column)
        channel = self._channel()
        extras = self._extras()
        day, interval_s = ([], 0) if given or settings.wide else intervals_of_a_day(self)
        times = choose_times(self, settings, is_date=bool(day))
        unit = self.use([place for place in self.free if self.names[place].lower() in _UNIT_NAMES][:1])
        self.columns = columns = Columns(times, channel=channel, extras=extras, interval_s=interval_s)
        columns.unit = unit[0] if unit else None
        if settings.wide:
            if exports or meter:
                raise self.error("with --wide each column is a meter, so it takes no --meter-column or --export-column")
            columns.layout, values = "wide", given or self._wide()
        else:
            found = [] if settings.export_column else self._exports()
            plain = [] if day or given or exports or found else self._plain()
            columns.layout = "days" if day else "plain" if plain else "long"
            values = day or plain or given or self._value()
            exports = exports or self._subtracted(found, values)
            columns.meter = next(iter(meter if settings.meter_column else self._meter()), None)
        columns.values, columns.exports = ({place: self._unit(place) for place in some} for some in (values, exports))
        self._check()

    def _check(self) -> None:
        columns = self.columns
        settings = self._settings
        if columns.layout == "days" and columns.exports:
            advice = f"pass --channel-column if it has rows of its own, or --export-column {NONE}"
            raise self.error(f"with a row a day, export cannot be a column; {advice}")
        if both := columns.values.keys() & columns.exports.keys():
            raise self.error(f"{self.listed(list(both))} cannot be both --value-column and --export-column")
        channels = max(len(settings.import_channel), len(settings.export_channel), 1)
        if channels * (len(columns.values | columns.exports) if columns.layout == "long" else 1) > _MOST_PARTS:
            raise self.error(f"at most {_MOST_PARTS} columns and channels can be added up")
        counts = Counter(map(str.lower, self.names))
        if repeated := [name for place in columns.places if (name := self.names[place]) and counts[name.lower()] > 1]:
            raise self.error(f"several columns are called {repeated[0]!r}")

    def _channel(self) -> int | None:
        settings = self._settings
        name = settings.channel_column or ("channel" if settings.import_channel or settings.export_channel else NONE)
        if not (places := self.named("--channel-column", [name])):
            return None
        if not (settings.import_channel or settings.export_channel):
            labels = ", ".join(map(repr, list(dict.fromkeys(self.cells[places[0]]))[:8]))
            raise self.error(f"--channel-column needs --export-channel or --import-channel; {name} has {labels}")
        return places[0]

    def _extras(self) -> dict[str, int]:
        extras = {name: place for place in self.free if (name := "_".join(self.words[place])) in EXTRAS}
        labels = {cell.lower() for cell in self.cells[extras["channel"]]} if "channel" in extras else set()
        if labels and labels.isdisjoint(CHANNELS):  # such as E1: it matters only if stamps repeat
            del extras["channel"]
        self.use(list(extras.values()))
        return extras

    def _plain(self) -> list[int]:
        """The value fields of a reading, where there is more than `kwh` or `kw` alone and no flag says otherwise."""
        places = self.called(lambda words: "_".join(words) in KINDS)
        is_overruled = self._settings.unit or self._settings.cumulative or self.columns.unit is not None
        is_plain = len(places) > 1 or any("register" in self.words[place] for place in places)
        return self.use(places) if is_plain and not is_overruled else []

    def _numeric(self) -> list[int]:
        """Those that have a number, or may have one further down."""
        return [place for place in self.free if not self.cells[place] or any(map(looks_like_number, self.cells[place]))]

    def _wide(self) -> list[int]:
        if places := [place for place in self._numeric() if self.names[place]]:
            return self.use(places)
        raise self.error("--wide finds no column of numbers")

    def _exports(self) -> list[int]:
        places = [place for place in self._numeric() if self._says(place, _EXPORT_WORDS)]
        return self.use([place for place in places if self._may_be_energy(place)])

    def _subtracted(self, found: list[int], values: list[int]) -> list[int]:
        """A net value has lost its export already, and a named one may have nothing to do with it."""
        is_named = bool(self._settings.value_column)
        is_net = all(self._says(place, _NET_WORDS) for place in values)
        if not found or (is_named and is_net):
            return []
        if len(found) > 1 or is_net or (is_named and not all(self._says(place, _IMPORT_WORDS) for place in values)):
            question = f"say whether to subtract {self.listed(found)} from {self.listed(values)}"
            raise self.error(f"{question}: name each with --export-column, or pass --export-column {NONE}")
        return found

    def _value(self) -> list[int]:
        settings = self._settings
        usable = [place for place in self.free if self._may_be_energy(place)]
        others = [place for place in usable if not self._says(place, _METER_WORDS)]
        numbers = [place for place in others if self.holds(place, looks_like_number)]
        empty = [place for place in others if not self.cells[place]]
        places = [place for place in usable if names_a_unit(self.names[place])]
        places = self._plain_field(places) or places
        if places and [self.names[place].lower() for place in places] != ["kwh"]:
            # A unit that is stated elsewhere is probably meant for a column without one.
            is_stated = settings.unit or self.columns.unit is not None
            places = sorted({*places, *(place for place in numbers if is_stated or self._says(place, _USAGE_WORDS))})
        (place,) = self.one("--value-column", places or sorted(numbers + empty) or others)
        if self._says(place, _NOT_USAGE_WORDS | _EXPORT_WORDS) and not settings.cumulative:
            advice = "if it is, name it with --value-column, or pass --cumulative for a register"
            raise self.error(f"{self.names[place]!r} may not be energy used; {advice}")
        return [place]

    def _plain_field(self, places: list[int]) -> list[int]:
        """Of a plain reading's fields, the most exact that nearly every row has and that the flags can be meant for."""
        settings = self._settings
        fields = {self.names[place].lower(): place for place in places}
        is_power = (settings.unit or "").endswith("W")
        wanted = ["register_kwh", "kwh"] if settings.cumulative else ["kw"] if is_power else KINDS
        fitting = [fields[name] for name in wanted if name in fields and fields.keys() <= {*KINDS}]
        return [place for place in fitting if len(self.cells[place]) > len(self.table.sample) * 0.9][:1]

    def _meter(self) -> list[int]:
        places = self.called(["meter", "id"].__eq__)
        places = places or self.called(lambda words: _METER_WORDS & {*words} and not _NOT_METER_WORDS & {*words})
        if self.table.header.line is None:
            places = [place for place in self.free if self.cells[place]]
        if places and all(map(self._counts_rows, places)):
            advice = f"name the meters' column with --meter-column, or pass --meter-column {NONE} for one meter"
            raise self.error(f"{self.listed(places)} seems to number the rows; {advice}")
        return self.one("--meter-column", places) if places else []

    def _counts_rows(self, place: int) -> bool:
        """A new number with each new stamp."""
        cells = self.cells[place]
        sample = self.table.sample
        stamps = {tuple(row[time] for time in self.columns.times.places) for row in sample}
        is_bare = self.words[place] == ["id"] or self.table.header.line is None
        return is_bare and all(map(str.isdigit, cells)) and len(set(cells)) == len(stamps) == len(sample) > 2

    def _unit(self, place: int) -> str | None:
        name = self.names[place]
        if self._settings.unit or self.columns.unit is not None:
            return self._settings.unit
        if unit := unit_in(name):
            return unit
        problem = "leaves its unit's scale open, such as mW or MW" if names_a_unit(name) else "gives no unit"
        raise self.error(f"the name of the column {name!r} {problem}; pass --unit")

    def _may_be_energy(self, place: int) -> bool:
        """`Usage/kWh` is no price, though it is spelt like one."""
        is_cost = is_price(
            self.names[place].replace("/", " ") if self._says(place, _USAGE_WORDS) else self.names[place]
        )
        return not is_cost and not REACTIVE.search(" ".join(self.words[place]))

    def _says(self, place: int, words: set[str]) -> bool:
        return not words.isdisjoint(self.words[place])
