"""A batch's values, in kWh or kW, laid out as one row for each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from metercast.consumers.files.rows import BLANK_IS_IDLE, COUNTS_HOURS, FILLER, LOCAL, PART, WHOLE_LINE
from metercast.consumers.files.tables.cells import Cells
from metercast.consumers.files.tables.columns import Columns, Layout
from metercast.consumers.files.tables.conventions import Conventions
from metercast.consumers.files.tables.picker import words_of
from metercast.consumers.messages.units import UNITS, agreed_unit, is_power
from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Floats, Ints, Records
from metercast.stream.errors import InputError
from metercast.stream.readings import ENERGY, EXPORT, IMPORT, KINDS, POWER, REGISTER

# A unit's code is its index in these.
_UNIT_CODES = {unit: code for code, unit in enumerate(UNITS)}
_FACTORS = np.array(list(UNITS.values()))
_IS_POWER = np.array([is_power(unit) for unit in UNITS])


class _Values(NamedTuple):
    """The numbers have the shape (value columns, rows), and the kinds spread over it."""

    numbers: Floats  # in kWh or kW
    kinds: Ints


class ValueReader:
    """Reads the value columns of a table in any layout."""

    def __init__(self, columns: Columns, conventions: Conventions, settings: FileSettings) -> None:
        self._columns = columns
        self._conventions = conventions
        self._is_cumulative = settings.cumulative

    def rows_with_values(self, cells: Cells, rows: Records) -> Records:
        """Return a row for each value in the batch. `rows` has the stamp and the meter of each of the table's rows."""
        match self._columns.layout:
            case Layout.LONG:
                return self._read_long(cells, rows)
            case Layout.PLAIN:
                return self._read_plain(cells, rows)
            case Layout.WIDE:
                return self._read_wide(cells, rows)
            case Layout.DAYS:
                return self._read_days(cells, rows)

    def _read_long(self, cells: Cells, rows: Records) -> Records:
        values = self._read_values(cells, self._columns.values | self._columns.exports)
        column_count = len(values.numbers)
        if column_count == 1:
            rows["reading"]["value"] = values.numbers[0]
            rows["reading"]["kind"] = values.kinds[0]
            return rows
        if (values.kinds != values.kinds[0]).any():
            raise cells.error(0, "the value columns mix energy and power")

        # Each column stays a series for now, to be checked by itself.
        grid = _grid_of(rows, values)
        grid["series"] = grid["series"] * column_count + _column_numbers(grid)
        imports, exports = np.split(grid, [len(self._columns.values)])
        for columns in (imports, exports):
            columns["flags"] |= PART * (len(columns) > 1)
        has_row_channels = self._columns.channel is not None or "channel" in self._columns.extras
        grid["flags"] |= BLANK_IS_IDLE if has_row_channels else BLANK_IS_IDLE | WHOLE_LINE
        if len(exports):
            channels = imports["reading"]["channel"]
            channels[channels != EXPORT] = IMPORT  # unless the row's own channel says export
            exports["reading"]["channel"] = EXPORT
        return grid.ravel()

    def _read_plain(self, cells: Cells, rows: Records) -> Records:
        """Give each row the first of `kwh`, `register_kwh` and `kw` that it has."""
        kind_at = {place: KINDS.index("_".join(words_of(cells.names[place]))) for place in self._columns.values}
        places = sorted(kind_at, key=lambda place: kind_at[place])
        kinds = np.array([kind_at[place] for place in places])
        numbers = np.array([self._conventions.numbers(cells, place) for place in places])
        chosen = (~np.isnan(numbers)).argmax(axis=0)
        rows["reading"]["value"] = numbers[chosen, np.arange(len(rows))]
        rows["reading"]["kind"] = kinds[chosen]
        return rows

    def _read_wide(self, cells: Cells, rows: Records) -> Records:
        grid = _grid_of(rows, self._read_values(cells, self._columns.values))
        grid["reading"]["meter"] = _column_numbers(grid)
        return _without_blanks(grid)

    def _read_days(self, cells: Cells, rows: Records) -> Records:
        interval_s = self._columns.interval_s
        grid = _grid_of(rows, self._read_values(cells, self._columns.values))
        grid["of_day_s"] = _column_numbers(grid) * interval_s
        grid["flags"] &= LOCAL | PART | BLANK_IS_IDLE
        grid["flags"] |= COUNTS_HOURS | FILLER
        grid["reading"]["start"] += grid["of_day_s"]
        grid["reading"]["interval_s"] = interval_s
        return _without_blanks(grid.T)  # day by day, as the file has them

    def _read_values(self, cells: Cells, unit_by_place: Mapping[int, str | None]) -> _Values:
        units = np.array([self._unit_codes(cells, place, unit) for place, unit in unit_by_place.items()])
        numbers = np.array([self._conventions.numbers(cells, place) for place in unit_by_place]) * _FACTORS[units]
        if self._is_cumulative and _IS_POWER[units].any():
            raise InputError(f"{cells.table.label}: --cumulative needs a unit of energy, and this is one of power")
        return _Values(numbers, np.where(_IS_POWER[units], POWER, REGISTER if self._is_cumulative else ENERGY))

    def _unit_codes(self, cells: Cells, place: int, unit: str | None) -> Ints:
        """Return one code if the column has a unit, and else a code for each row."""
        unit_place = self._columns.unit
        if unit is None:
            assert unit_place is not None
            return _unit_code_of_each_row(cells, place, unit_place)
        if unit_place is not None:
            _check_rows_share_a_unit(cells, unit_place)
        return np.array([_UNIT_CODES[unit]])


def _unit_code_of_each_row(cells: Cells, value_place: int, unit_place: int) -> Ints:
    labels = cells.labels(unit_place)
    unit_codes = np.zeros(len(labels.texts), int)
    for index, label in enumerate(labels.texts):
        try:
            unit_codes[index] = _UNIT_CODES[agreed_unit(cells.names[value_place], label)]
        except ValueError as error:
            first_row = int((labels.codes == index).argmax())
            raise cells.error(first_row, f"{cells.names[unit_place]} {error}") from None
    return unit_codes[labels.codes]


def _check_rows_share_a_unit(cells: Cells, unit_place: int) -> None:
    stated = sorted({label.lower() for label in cells.labels(unit_place).texts if label})
    if len(stated) > 1:
        problem = f"one --unit cannot cover rows in {stated[0][:20]!r} and {stated[1][:20]!r}"
        raise InputError(f"{cells.table.label}: {problem}; leave it out, or choose rows with --channel-column")


def _grid_of(rows: Records, values: _Values) -> Records:
    """Return a copy of the rows for each value column, with its values, in the shape (value columns, rows)."""
    grid = np.tile(rows, (len(values.numbers), 1))
    grid["reading"]["value"] = values.numbers
    grid["reading"]["kind"] = values.kinds
    return grid


def _column_numbers(grid: Records) -> Ints:
    """Return 0, 1, 2 and so on for the grid's value columns, in a shape that spreads over its rows."""
    return np.arange(len(grid))[:, None]


def _without_blanks(grid: Records) -> Records:
    rows: Records = grid[~np.isnan(grid["reading"]["value"])]
    return rows
