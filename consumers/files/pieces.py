"""A table of readings that comes in pieces, converted as the whole of it would be.

Most rows mean the same whatever came before, and the engine keeps what it needs. Some do not: a stamp that ends its
interval needs the step between stamps, the autumn's second 02:15 is known by the first, and a tariff needs the others.
A meter with such rows keeps its latest as its *tail*, which the next piece is read together with.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from metercast.consumers.files.inputs import ColumnChoice, Input, Inputs
from metercast.consumers.files.rows import (
    BLANK_IS_IDLE,
    ENDS,
    LOCAL,
    PART,
    ROW,
    SEEN,
    WHOLE_LINE,
    MeterCodes,
    bounds_of,
    has_flag,
    joined,
    sort_by_series,
)
from metercast.consumers.files.series.directions import note_omissions
from metercast.consumers.files.series.lengths import fill_lengths, lacks_length
from metercast.consumers.files.series.tails import choose_tails
from metercast.consumers.files.timeline import as_readings, in_time_order, starts_of, to_readings
from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.calendar import DAY, HOUR
from metercast.stream.readings import ENERGY, NO_INTERVAL_S, POWER, READING, REGISTER, Readings
from metercast.stream.site import Meter

CHECKED_SPAN_S = 2 * DAY * HOUR  # A shorter series may rise like a register, or step evenly, by chance.


class Piece(NamedTuple):
    readings: Readings  # the new ones, in time order
    left_out: int  # the number of rows that were given up, for want of an interval
    tails: dict[str, bytes]  # of those of the piece's meters that need one, as they are with it
    column_choice: ColumnChoice | None


class PieceReader:
    def __init__(self, settings: FileSettings, known_meters: Mapping[str, Meter]) -> None:
        self._settings = settings
        self._known_meters = known_meters
        self.tails: dict[str, bytes] = {}  # ROW rows by meter, with their stamps as they were written
        self._column_choice: ColumnChoice | None = None

    def read(self, given: Sequence[Input]) -> Piece:
        """Convert and check a piece. Nothing changes until it is passed to `accept`."""
        inputs = Inputs(given, self._settings, self._known_meters)
        inputs.last_choice = self._column_choice
        codes = MeterCodes(math.inf)
        rows = joined(list(inputs.rows(codes)))
        if not len(rows):
            return Piece(Readings([], np.zeros(0, READING)), 0, {}, self._column_choice)
        self._check_long_series(rows, inputs)
        if _are_plain(rows):
            return Piece(Readings(list(codes), in_time_order(rows["reading"])), 0, {}, inputs.last_choice)
        if _needs_tail(rows).any():
            return self._read_with_tails(rows, list(codes), inputs)
        rows["reading"]["start"] = starts_of(rows, np.arange(len(rows)), self._settings, inputs).seconds
        return Piece(self._readings_of(rows, list(codes)), 0, {}, inputs.last_choice)

    def accept(self, piece: Piece) -> None:
        self.tails |= piece.tails
        self._column_choice = piece.column_choice

    def _check_long_series(self, rows: Records, inputs: Inputs) -> None:
        """Refuse what a file would be refused for, in the meters of which the piece holds enough to tell."""
        meters = rows["reading"]["meter"]
        starts = rows["reading"]["start"]
        if starts.max() - starts.min() >= CHECKED_SPAN_S:
            spans_s = _highest_by(meters, starts) + _highest_by(meters, -starts)
            is_long = spans_s[meters] >= CHECKED_SPAN_S
            if is_long.any():
                to_readings(rows.compress(is_long), self._settings, inputs)

    def _read_with_tails(self, new: Records, meter_ids: list[str], inputs: Inputs) -> Piece:
        rows, series = sort_by_series(joined([self._tails_of(meter_ids), new]))
        is_new = ~has_flag(rows, SEEN)
        fill_lengths(rows, series, with_hindsight=False)
        is_ready = ~lacks_length(rows)
        ready = rows.compress(is_ready)
        if len(ready):
            starts = starts_of(ready, series[is_ready], self._settings, inputs)
            note_omissions(ready)
            rows["flags"][is_ready] = ready["flags"] | SEEN
            ready["reading"]["start"] = starts.seconds
            ready = ready.compress(starts.is_real)

        is_kept = np.zeros(len(rows), bool)
        left_out = choose_tails(rows, bounds_of(series), is_new, is_kept)
        tails = _packed(rows.compress(is_kept), meter_ids)
        return Piece(self._readings_of(ready, meter_ids), left_out, tails, inputs.last_choice)

    def _readings_of(self, rows: Records, meter_ids: list[str]) -> Readings:
        return Readings(meter_ids, in_time_order(as_readings(rows, self._settings, is_whole_file=False)))

    def _tails_of(self, meter_ids: list[str]) -> Records:
        tails = [self.tails.get(meter_id, b"") for meter_id in meter_ids]
        rows = np.frombuffer(bytearray().join(tails), ROW)
        rows["reading"]["meter"] = np.arange(len(tails)).repeat([len(tail) // ROW.itemsize for tail in tails])
        return rows


def _are_plain(rows: Records) -> bool:
    """True if the rows are readings already, as those of most pieces are."""
    readings = rows["reading"]
    is_null_total = (readings["kind"] == REGISTER) & np.isnan(readings["value"])
    return not np.count_nonzero(rows["flags"] | (readings["kind"] == POWER) | is_null_total)


def _needs_tail(rows: Records) -> Flags:
    readings = rows["reading"]
    needs_length = (readings["kind"] == POWER) | ((readings["kind"] == ENERGY) & has_flag(rows, ENDS | BLANK_IS_IDLE))
    is_one_direction = rows["flags"] & (BLANK_IS_IDLE | WHOLE_LINE) == BLANK_IS_IDLE
    is_unstated = readings["interval_s"] == NO_INTERVAL_S
    needs_tail: Flags = has_flag(rows, LOCAL | PART) | is_one_direction | (needs_length & is_unstated)
    return needs_tail


def _packed(rows: Records, meter_ids: list[str]) -> dict[str, bytes]:
    """Return the rows of each meter. They are in order of meter."""
    rows["file"] = 0
    rows["line"] = 0
    packed = rows.tobytes()
    bounds = (rows["reading"]["meter"].searchsorted(np.arange(len(meter_ids) + 1)) * ROW.itemsize).tolist()
    return {meter_id: packed[bounds[code] : bounds[code + 1]] for code, meter_id in enumerate(meter_ids)}


def _highest_by(meters: Ints, values: Ints) -> Ints:
    highest = np.full(meters.max() + 1, np.iinfo(np.int64).min // 2)
    np.maximum.at(highest, meters, values)
    return highest
