"""A table in the long, wide or day-per-row layout as rows of one reading each."""

from collections.abc import Iterator, Mapping

import numpy as np

from metercast.consumers.files.rows import COUNTS_HOURS, ENDS, FILLER, LOCAL, PART, REPEAT, MeterCodes, new_rows
from metercast.consumers.files.tables.cells import Cells
from metercast.consumers.files.tables.columns import SHEET, choose_columns
from metercast.consumers.files.tables.conventions import Conventions
from metercast.consumers.files.tables.formats import Table
from metercast.consumers.files.tables.picker import words_of
from metercast.consumers.files.tables.repeats import telling_column
from metercast.consumers.files.tables.stamps import DAY_S
from metercast.consumers.messages.channels import channel_of, likely_misspelt
from metercast.consumers.messages.units import UNITS, agreed_unit
from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Floats, Ints, Records
from metercast.stream.calendar import HOUR
from metercast.stream.errors import InputError
from metercast.stream.readings import CHANNELS, ENERGY, EXPORT, IMPORT, KINDS, MAX_ID_LENGTH, POWER, REGISTER
from metercast.stream.site import Meter

MOST_CHANNELS = 100
_FACTORS = np.array(list(UNITS.values()))
_IS_POWER = np.array([unit.endswith("W") for unit in UNITS])
_KINDS = {"energy": ENERGY, "register": REGISTER, "power": POWER}


class TableReader:
    def __init__(self, table: Table, settings: FileSettings, known: Mapping[str, Meter]) -> None:
        self._table = table
        self._settings = settings
        self._known = known
        self.label = table.label
        self.locate = table.locate
        self._columns = choose_columns(table, settings)
        self._conventions = Conventions(table, self._columns, settings)
        self._is_local = False
        self._meter_id = (settings.meter_column == SHEET and table.sheet) or table.name
        self.is_unnamed_sheet = bool(table.sheet) and self._columns.meter is None and not settings.meter_column
        self._channels: dict[str, tuple[int, int] | None] = {}  # by label
        self._has_true_repeats = False

    def rows(self, meters: MeterCodes) -> Iterator[Records]:
        columns = self._columns
        for cells in self._conventions.batches():
            channels = None if columns.channel is None else self._keep_channels(cells, columns.channel)
            if not len(cells.lines):
                continue
            rows = self._stamped(cells)
            if channels is not None:
                rows["reading"]["channel"], rows["series"] = channels.T
                rows["flags"] |= PART
            if columns.layout == "wide":
                meter_ids = [cells.names[place][:MAX_ID_LENGTH] for place in columns.values]
                codes = np.zeros(1, int)
            elif columns.meter is None:  # a file without a meter column is one meter
                meter_ids = [self._meter_id]
                codes = np.zeros(1, int)
            else:
                meter_ids, codes = cells.ids(columns.meter)
            rows["reading"]["meter"] = codes
            rows = getattr(self, f"_{columns.layout}")(cells, rows)
            readings = rows["reading"]
            if self._known and columns.layout != "plain":
                kinds = [self._known[name].kind if name in self._known else None for name in meter_ids]
                stated = np.array([_KINDS[kind] if kind else -1 for kind in kinds])[readings["meter"]]
                readings["kind"] = np.where(stated < 0, readings["kind"], stated)
            readings["meter"] = meters.of(meter_ids)[readings["meter"]]
            yield rows
        if name := likely_misspelt(self._channels, self._settings.import_channel, self._settings.export_channel):
            problem = f"no row has the channel {name!r}; check --import-channel and --export-channel"
            raise InputError(f"{self.label}: {problem}; it has {', '.join(map(repr, list(self._channels)[:12]))}")

    def difference(self, line: int, other: int) -> str | None:
        """What tells two rows with one stamp apart, as advice. This reads the file again, so it looks only once."""
        place = None if self._has_true_repeats else telling_column(self._table, self._columns, line, other)
        if place is None:
            self._has_true_repeats = True
            return None
        advice = "name it with --meter-column, with --channel-column for import and export, or with --time-column"
        if place == self._columns.channel:
            advice = "check --export-channel, and name each label to add up with --import-channel"
        return f"and the column {self._table.header.names[place]!r} tells them apart; {advice}"

    def describe(self) -> dict[str, str]:
        columns = self._columns
        header = self._table.header
        settings = self._settings

        def named(places: list[int] | Mapping[int, object], joint: str = " + ") -> str:
            names = [repr(header.names[place]) for place in places]
            return joint.join(names) if len(names) < 6 else f"{len(names)} columns, {names[0]} to {names[-1]}"

        units = ", ".join(sorted({unit or "the row's unit" for unit in (columns.values | columns.exports).values()}))
        clock = f"on the clock of {settings.stamp_zone}" if self._is_local else "with their own offsets"
        clock = "in UTC" if columns.times.is_utc else clock
        channels = ", ".join(
            f"{label!r} is {CHANNELS[use[0]] if use else 'left out'}" for label, use in self._channels.items()
        )
        order = f", dates as {self._conventions.date_order}" if self._conventions.date_order else ""
        edge = "a row a day" if columns.layout == "days" else f"at the {columns.times.edge} of each interval"
        meter = f"one, named {self._meter_id!r}" if columns.meter is None else named([columns.meter])
        return {
            "format": self._table.kind
            + (
                ", no header" if header.line is None else f", header in row {header.line + 1}" * bool(header.first_line)
            ),
            "time": f"{named(columns.times.places)}, {clock}{order}, {edge}",
            "values": named(columns.values)
            + f" less {named(columns.exports, ' and ')}" * bool(columns.exports)
            + f", in {units}"
            + ", as register totals" * settings.cumulative
            + ", with decimal commas" * (self._conventions.decimal == "comma")
            + f"; {channels}" * bool(channels),
            "meters": "a column each" if columns.layout == "wide" else meter,
        } | ({"also": named(list(columns.extras.values()), ", ")} if columns.extras else {})

    def _keep_channels(self, cells: Cells, place: int) -> Ints:
        """Drops the rows of other channels. Gives each of the rest its channel and series."""
        (labels, codes) = cells.labels(place)
        settings = self._settings
        self._channels |= {
            label: channel_of(label, settings.import_channel, settings.export_channel) for label in labels
        }
        if len(self._channels) > MOST_CHANNELS:
            raise InputError(
                f"{self.label}: {cells.names[place]} has over {MOST_CHANNELS} labels; check --channel-column"
            )
        channels: Ints = np.array([self._channels[label] or (-1, 0) for label in labels])[codes]
        cells.keep(is_used := channels[:, 0] >= 0)
        return channels[is_used]

    def _stamped(self, cells: Cells) -> Records:
        """A row for each of the table's, with all but its meter and value."""
        stamps = self._conventions.stamps(cells)
        settings = self._settings
        extras = self._columns.extras
        self._is_local |= bool(stamps.is_local.any())
        if self._is_local and settings.stamp_zone is None:
            raise cells.error(
                int(stamps.is_local.argmax()), "the stamps have no UTC offset; name their zone with --timezone"
            )
        is_settled = "stamp" in settings.model_fields_set or self._columns.times.period_s
        if not is_settled and (is_24 := stamps.of_day_s >= DAY_S).any():
            raise cells.error(
                int(is_24.argmax()), "hour 24 suggests that stamps end their intervals; pass --stamp end, or start"
            )
        flags = LOCAL * stamps.is_local | REPEAT * stamps.is_repeat | COUNTS_HOURS * stamps.counts_hours
        rows = new_rows(len(flags), start=stamps.seconds, line=cells.lines, of_day_s=stamps.of_day_s)
        rows["flags"], readings = flags | ENDS * (self._columns.times.edge == "end"), rows["reading"]
        readings["interval_s"] = settings.interval_s or self._columns.times.period_s
        for name in {"temperature_c", "humidity_pct"} & extras.keys():
            readings[name] = self._conventions.numbers(cells, extras[name]).clip(-1e9, 1e9)
        if "estimated" in extras:
            readings["estimated"] = cells.truths(extras["estimated"])
        if "channel" in extras:
            readings["channel"] = cells.choices(extras["channel"], list(CHANNELS), "import or export").clip(0)
        if "interval_s" in extras:
            intervals = np.nan_to_num(self._conventions.numbers(cells, extras["interval_s"]), nan=settings.interval_s)
            if len(wrong := np.flatnonzero((intervals < 0) | (intervals % 1 > 0) | (HOUR % intervals.clip(1) > 0))):
                raise cells.error(wrong[0], f"interval_s is {intervals[wrong[0]]:g}, which does not divide an hour")
            readings["interval_s"] = intervals
        return rows

    def _values(self, cells: Cells, units: Mapping[int, str | None]) -> tuple[Floats, Ints]:
        """By column and row: the values in kWh or kW, and their kinds."""
        codes = np.array([self._units(cells, place, unit) for place, unit in units.items()])
        values = np.array([self._conventions.numbers(cells, place) for place in units]) * _FACTORS[codes]
        if self._settings.cumulative and _IS_POWER[codes].any():
            raise InputError(f"{self.label}: --cumulative needs a unit of energy, and this is one of power")
        kinds = np.where(_IS_POWER[codes], POWER, REGISTER if self._settings.cumulative else ENERGY)
        return values, np.broadcast_to(kinds, values.shape)

    def _units(self, cells: Cells, place: int, unit: str | None) -> Ints:
        """Indices of UNITS: one for the column, or one for each row."""
        labels, codes = ([], np.zeros(0, int)) if self._columns.unit is None else cells.labels(self._columns.unit)
        if unit or self._columns.unit is None:
            if len(stated := sorted({label.lower() for label in labels} - {""})) > 1:
                problem = f"one --unit cannot cover rows in {stated[0][:20]!r} and {stated[1][:20]!r}"
                raise InputError(f"{self.label}: {problem}; leave it out, or choose rows with --channel-column")
            return np.array([list(UNITS).index(unit or "")])
        indices = np.zeros(len(labels), int)
        for code, label in enumerate(labels):
            try:
                indices[code] = list(UNITS).index(agreed_unit(cells.names[place], label))
            except ValueError as error:
                raise cells.error(int((codes == code).argmax()), f"{cells.names[self._columns.unit]} {error}") from None
        return indices[codes]

    def _long(self, cells: Cells, rows: Records) -> Records:
        columns = self._columns
        (values, kinds) = self._values(cells, columns.values | columns.exports)
        count = len(columns.values)
        if len(values) == 1:
            rows["reading"]["value"] = values[0]
            rows["reading"]["kind"] = kinds[0]
            return rows
        if (kinds != kinds[:1]).any():
            raise cells.error(0, "the value columns mix energy and power")
        # Each column stays a series for now, to be checked, and to roll over, by itself.
        rows = np.tile(rows, (len(values), 1))
        rows["series"] = rows["series"] * len(values) + np.arange(len(values))[:, None]
        rows["flags"] |= PART
        readings = rows["reading"]
        readings["channel"][:count] = readings["channel"][:count].clip(IMPORT)
        readings["channel"][count:] = EXPORT
        readings["value"] = values
        readings["kind"] = kinds
        return rows.ravel()

    def _plain(self, cells: Cells, rows: Records) -> Records:
        """Of a row's `kwh`, `register_kwh` and `kw`, the first that it has."""
        kinds = {place: KINDS.index("_".join(words_of(cells.names[place]))) for place in self._columns.values}
        places = sorted(kinds, key=kinds.__getitem__)
        values = np.array([self._conventions.numbers(cells, place) for place in places])
        chosen = (~np.isnan(values)).argmax(0)
        rows["reading"]["value"] = values[chosen, np.arange(len(rows))]
        rows["reading"]["kind"] = np.array([kinds[place] for place in places])[chosen]
        return rows

    def _wide(self, cells: Cells, rows: Records) -> Records:
        rows = self._spread(cells, rows)
        rows["reading"]["meter"] = np.arange(len(rows))[:, None]
        return rows[~np.isnan(rows["reading"]["value"])]  # type: ignore[no-any-return]

    def _days(self, cells: Cells, rows: Records) -> Records:
        interval_s = self._columns.interval_s
        rows = self._spread(cells, rows)
        rows["of_day_s"] = np.arange(len(rows))[:, None] * interval_s
        rows["flags"] = rows["flags"] & (LOCAL | PART) | COUNTS_HOURS | FILLER
        rows["reading"]["start"] += rows["of_day_s"]
        rows["reading"]["interval_s"] = interval_s
        return rows.T[~np.isnan(rows["reading"]["value"].T)]  # type: ignore[no-any-return]

    def _spread(self, cells: Cells, rows: Records) -> Records:
        """By value column and row."""
        values, kinds = self._values(cells, self._columns.values)
        rows = np.tile(rows, (len(values), 1))
        rows["reading"]["value"] = values
        rows["reading"]["kind"] = kinds
        return rows
