"""A table in the long, wide or day-per-row layout as rows of one reading each."""

from collections.abc import Iterator, Mapping

import numpy as np

from consumers.files.cells import Cells
from consumers.files.columns import choose_columns, words_of
from consumers.files.conventions import Conventions
from consumers.files.rows import COUNTS_HOURS, ENDS, FILLER, LOCAL, REPEAT, MeterCodes, new_rows
from consumers.files.stamps import DAY_S
from consumers.files.tables import Table
from consumers.settings import UNITS, FileSettings
from stream.arrays import Floats, Ints, Records
from stream.calendar import HOUR
from stream.errors import InputError
from stream.readings import CHANNELS, ENERGY, EXPORT, IMPORT, KINDS, MAX_ID_LENGTH, POWER, REGISTER
from stream.site import Meter

_FACTORS = np.array(list(UNITS.values()))
_IS_POWER = np.array([unit.endswith("W") for unit in UNITS])
_KINDS = {"energy": ENERGY, "register": REGISTER, "power": POWER}


class TableReader:
    def __init__(self, table: Table, settings: FileSettings, known: Mapping[str, Meter]) -> None:
        self._table, self._settings, self._known = table, settings, known
        self.label, self.locate = table.label, table.locate
        self._columns = choose_columns(table, settings)
        self._conventions, self._is_local = Conventions(table, self._columns, settings), False

    def rows(self, meters: MeterCodes) -> Iterator[Records]:
        for cells in self._conventions.batches():
            rows, columns = self._stamped(cells), self._columns
            if columns.layout == "wide":
                meter_ids, codes = [cells.names[place][:MAX_ID_LENGTH] for place in columns.values], np.zeros(1, int)
            elif columns.meter is None:  # a file without a meter column is one meter
                meter_ids, codes = [self._table.source.name.stem], np.zeros(1, int)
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

    def describe(self) -> dict[str, str]:
        columns, header, settings = self._columns, self._table.header, self._settings

        def named(places: list[int] | Mapping[int, object], joint: str = " + ") -> str:
            names = [repr(header.names[place]) for place in places]
            return joint.join(names) if len(names) < 6 else f"{len(names)} columns, {names[0]} to {names[-1]}"

        units = ", ".join(sorted({unit or "the row's unit" for unit in (columns.values | columns.exports).values()}))
        clock = f"on the clock of {settings.stamp_zone}" if self._is_local else "with their own offsets"
        order = f", dates as {self._conventions.date_order}" if self._conventions.date_order else ""
        edge = "a row a day" if columns.layout == "days" else f"at the {settings.stamp} of each interval"
        meter = f"one, named {self._table.source.name.stem!r}" if columns.meter is None else named([columns.meter])
        return {
            "format": self._table.kind
            + (
                ", no header" if header.line is None else f", header in row {header.line + 1}" * bool(header.first_line)
            ),
            "time": f"{named(columns.times)}, {clock}{order}, {edge}",
            "values": named(columns.values)
            + f" less {named(columns.exports, ' and ')}" * bool(columns.exports)
            + f", in {units}"
            + ", as register totals" * settings.cumulative
            + ", with decimal commas" * (self._conventions.decimal == "comma"),
            "meters": "a column each" if columns.layout == "wide" else meter,
        } | ({"also": named(list(columns.extras.values()), ", ")} if columns.extras else {})

    def _stamped(self, cells: Cells) -> Records:
        """A row for each of the table's, with all but its meter and value."""
        stamps, settings, extras = self._conventions.stamps(cells), self._settings, self._columns.extras
        self._is_local |= bool(stamps.is_local.any())
        if self._is_local and settings.stamp_zone is None:
            raise cells.error(
                int(stamps.is_local.argmax()), "the stamps have no UTC offset; name their zone with --timezone"
            )
        if "stamp" not in settings.model_fields_set and (is_24 := stamps.of_day_s >= DAY_S).any():
            raise cells.error(
                int(is_24.argmax()), "hour 24 suggests that stamps end their intervals; pass --stamp end, or start"
            )
        flags = LOCAL * stamps.is_local | REPEAT * stamps.is_repeat | COUNTS_HOURS * stamps.counts_hours
        rows = new_rows(
            len(flags), start=stamps.seconds, line=cells.lines, of_day_s=stamps.of_day_s, interval_s=settings.interval_s
        )
        rows["flags"], readings = flags | ENDS * (settings.stamp == "end"), rows["reading"]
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
        codes = np.array([[list(UNITS).index(unit) if unit else -1] for unit in units.values()])
        if self._columns.unit is not None and (codes < 0).any():
            stated = cells.choices(self._columns.unit, list(UNITS), f"one of {', '.join(UNITS)}")
            if (stated < 0).any():
                raise cells.error(int(stated.argmin()), "the unit is empty; pass --unit")
            codes = np.where(codes < 0, stated, codes)
        values = np.array([self._conventions.numbers(cells, place) for place in units]) * _FACTORS[codes]
        if self._settings.cumulative and _IS_POWER[codes].any():
            raise InputError(f"{self.label}: --cumulative needs a unit of energy, and this is one of power")
        kinds = np.where(_IS_POWER[codes], POWER, REGISTER if self._settings.cumulative else ENERGY)
        return values, np.broadcast_to(kinds, values.shape)

    def _long(self, cells: Cells, rows: Records) -> Records:
        columns = self._columns
        (values, kinds), count = self._values(cells, columns.values | columns.exports), len(columns.values)
        if len(values) > 1 and (kinds != kinds[:1]).any():
            raise cells.error(0, "the value columns mix energy and power")
        if len(values) > 1 and self._settings.cumulative:  # each register rolls over by itself
            rows = np.tile(rows, (len(values), 1))
            rows["series"] = np.arange(len(values))[:, None]
            rows["reading"]["channel"][:count], rows["reading"]["channel"][count:] = IMPORT, EXPORT
            rows["reading"]["kwh"], rows["reading"]["kind"] = values, kinds
            return rows.ravel()
        net = values[0] if len(values) == 1 else np.nansum(values[:count], 0) - np.nansum(np.abs(values[count:]), 0)
        rows["reading"]["kwh"], rows["reading"]["kind"] = (
            np.where(np.isnan(values[:count]).all(0), np.nan, net),
            kinds[0],
        )
        return rows

    def _plain(self, cells: Cells, rows: Records) -> Records:
        """Of a row's `kwh`, `register_kwh` and `kw`, the first that it has."""
        kinds = {place: KINDS.index("_".join(words_of(cells.names[place]))) for place in self._columns.values}
        places = sorted(kinds, key=kinds.__getitem__)
        values = np.array([self._conventions.numbers(cells, place) for place in places])
        chosen = (~np.isnan(values)).argmax(0)
        rows["reading"]["kwh"] = values[chosen, np.arange(len(rows))]
        rows["reading"]["kind"] = np.array([kinds[place] for place in places])[chosen]
        return rows

    def _wide(self, cells: Cells, rows: Records) -> Records:
        rows = self._spread(cells, rows)
        rows["reading"]["meter"] = np.arange(len(rows))[:, None]
        return rows[~np.isnan(rows["reading"]["kwh"])]  # type: ignore[no-any-return]

    def _days(self, cells: Cells, rows: Records) -> Records:
        interval_s = self._columns.interval_s
        rows = self._spread(cells, rows)
        rows["of_day_s"] = np.arange(len(rows))[:, None] * interval_s
        rows["flags"] = rows["flags"] & LOCAL | COUNTS_HOURS | FILLER
        rows["reading"]["start"] += rows["of_day_s"]
        rows["reading"]["interval_s"] = interval_s
        return rows.T[~np.isnan(rows["reading"]["kwh"].T)]  # type: ignore[no-any-return]

    def _spread(self, cells: Cells, rows: Records) -> Records:
        """By value column and row."""
        values, kinds = self._values(cells, self._columns.values)
        rows = np.tile(rows, (len(values), 1))
        rows["reading"]["kwh"], rows["reading"]["kind"] = values, kinds
        return rows
