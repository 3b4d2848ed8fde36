"""A table of readings that comes in pieces, converted as the whole of it would be.

A row's meaning can depend on its neighbours: its length is the step between stamps, a register's energy is the rise
since the total before, and the autumn's second 02:15 is known by the first. So each meter's latest rows are kept as its
*tail*. A piece is converted together with its meters' tails, and whatever the tails alone did not give is new.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from metercast.consumers.files.inputs import ColumnChoice, Input, Inputs
from metercast.consumers.files.rows import LOCAL, PART, ROW, MeterCodes
from metercast.consumers.files.timeline import Timeline, to_readings
from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.calendar import DAY, HOUR
from metercast.stream.readings import ENERGY, EXPORT, IMPORT, NET, READING, Readings
from metercast.stream.site import Meter

FEWEST_TAIL_ROWS = 16  # These show the interval, and a few wild stamps among them do not displace the rest.
MOST_TAIL_ROWS = 4096
CLOCK_CHANGE_S = 2 * HOUR  # A tail of local stamps reaches back over the autumn's repeated hour.
STAMPS_FOR_AN_INTERVAL = 3
CHANNEL_WAIT_S = DAY * HOUR  # Import waits this long for its export, and export for its import.
CHECKED_SPAN_S = 2 * DAY * HOUR  # A shorter series may rise like a register, or step evenly, by chance.
_NEVER = np.iinfo(np.int64).min // 2


class Piece(NamedTuple):
    readings: Readings  # the new ones, as net interval energy in time order
    left_out: int  # the number of rows that have no interval
    tails: dict[str, bytes]  # of the piece's meters, as they are with it
    column_choice: ColumnChoice | None


class PieceReader:
    def __init__(self, settings: FileSettings, known_meters: Mapping[str, Meter], correction_hours: int) -> None:
        self._settings = settings
        self._known_meters = known_meters
        self._correction_s = correction_hours * HOUR
        self.tails: dict[str, bytes] = {}  # ROW rows by meter, in the order of their stamps
        self._column_choice: ColumnChoice | None = None

    def read(self, given: Sequence[Input]) -> Piece:
        """Convert and check a piece. Nothing changes until it is passed to `accept`."""
        inputs = Inputs(given, self._settings, self._known_meters)
        inputs.last_choice = self._column_choice
        codes = MeterCodes(math.inf)
        rows = _joined(list(inputs.rows(codes)))
        meter_ids = list(codes)
        if not len(rows):
            return Piece(Readings([], np.zeros(0, READING)), 0, {}, self._column_choice)
        self._check_long_series(rows, inputs)
        tails = self._tails_of(meter_ids)
        together = _by_meter_and_stamp(_joined([tails, rows]))
        if _stands_alone(together).all():
            new = self._converted(rows, inputs)
        else:
            earlier = self._converted(_ready(tails), inputs)
            now = self._converted(_ready(together), inputs)
            new = Timeline(_not_among(now.readings, earlier.readings), max(now.left_out - earlier.left_out, 0))
        new_tails = self._new_tails(together, meter_ids)
        return Piece(Readings(meter_ids, new.readings), new.left_out, new_tails, inputs.last_choice)

    def accept(self, piece: Piece) -> None:
        self.tails |= piece.tails
        self._column_choice = piece.column_choice

    def _check_long_series(self, rows: Records, inputs: Inputs) -> None:
        """Refuse what a file would be refused for, in the meters of which the piece holds enough to tell."""
        meters = rows["reading"]["meter"]
        starts = rows["reading"]["start"]
        if np.ptp(starts) >= CHECKED_SPAN_S:
            spans_s = _highest_by_meter(meters, starts) + _highest_by_meter(meters, -starts)
            is_long = spans_s[meters] >= CHECKED_SPAN_S
            if is_long.any():
                to_readings(rows[is_long], self._settings, inputs)

    def _converted(self, rows: Records, inputs: Inputs) -> Timeline:
        if not len(rows):
            return Timeline(np.zeros(0, READING), 0)
        return to_readings(rows, self._settings, inputs, check=False)

    def _tails_of(self, meter_ids: list[str]) -> Records:
        tails = [self.tails.get(meter_id, b"") for meter_id in meter_ids]
        rows = np.frombuffer(bytearray().join(tails), ROW)
        rows["reading"]["meter"] = np.arange(len(tails)).repeat([len(tail) // ROW.itemsize for tail in tails])
        return rows

    def _new_tails(self, rows: Records, meter_ids: list[str]) -> dict[str, bytes]:
        """Cut each meter's tail from the rows, which are in order of meter and stamp."""
        meters = rows["reading"]["meter"]
        starts = rows["reading"]["start"]
        counts = np.bincount(meters)
        ends = counts.cumsum()
        # A late total or channel needs its neighbours for as long as the engine takes corrections.
        is_raw = (rows["reading"]["kind"] != ENERGY) | _is_part(rows)
        reach_s = np.where(is_raw, self._correction_s, np.where(rows["flags"] & LOCAL, CLOCK_CHANGE_S, 0))
        first_of_latest = ends - np.minimum(counts, FEWEST_TAIL_ROWS)
        is_kept = starts >= starts[first_of_latest][meters] - reach_s
        is_kept &= np.arange(len(rows)) >= ends[meters] - MOST_TAIL_ROWS

        kept = rows[is_kept]
        kept["file"] = 0
        kept["line"] = 0
        packed = kept.tobytes()
        bounds = (kept["reading"]["meter"].searchsorted(np.arange(len(meter_ids) + 1)) * ROW.itemsize).tolist()
        return {meter_id: packed[bounds[code] : bounds[code + 1]] for code, meter_id in enumerate(meter_ids)}


def _joined(parts: list[Records]) -> Records:
    """Concatenate ROW rows. Going through bytes spares NumPy's slow comparison of their nested types."""
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), ROW)


def _by_meter_and_stamp(rows: Records) -> Records:
    return rows.take(np.lexsort([rows["reading"]["start"], rows["reading"]["meter"]]))


def _is_part(rows: Records) -> Flags:
    """Flag the rows that are one direction, tariff or phase of their meter's energy."""
    is_part: Flags = (rows["reading"]["channel"] != NET) | (rows["flags"] & PART > 0)
    return is_part


def _stands_alone(rows: Records) -> Flags:
    """Flag the rows that mean the same whatever their neighbours are."""
    readings = rows["reading"]
    is_whole = (readings["kind"] == ENERGY) & (readings["interval_s"] > 0) & ~_is_part(rows)
    stands_alone: Flags = is_whole & (rows["flags"] & LOCAL == 0)
    return stands_alone


def _ready(rows: Records) -> Records:
    """Leave out the rows that wait for later ones. The rows are in order of meter and stamp."""
    if not len(rows):
        return rows
    readings = rows["reading"]
    meters = readings["meter"]
    is_new_stamp = np.ones(len(rows), bool)
    is_new_stamp[1:] = (meters[1:] != meters[:-1]) | (readings["start"][1:] != readings["start"][:-1])
    stamp_counts = np.bincount(meters, is_new_stamp)[meters]
    waits = (readings["interval_s"] == 0) & (stamp_counts < STAMPS_FOR_AN_INTERVAL)
    is_part = _is_part(rows)
    if is_part.any():
        waits |= is_part & (_lacks_parts(rows, is_new_stamp) | _is_ahead_of_other_direction(readings))
    return rows.compress(~waits)


def _lacks_parts(rows: Records, is_new_stamp: Flags) -> Flags:
    """Flag the rows of a meter's newest stamp, if that is its only stamp or has fewer parts than the one before."""
    stamps = is_new_stamp.cumsum() - 1
    parts = np.unique(np.stack([stamps, rows["reading"]["channel"], rows["series"]], 1), axis=0)
    part_counts = np.bincount(parts[:, 0])
    meters = rows["reading"]["meter"][is_new_stamp]
    is_oldest = np.diff(meters, prepend=-1) != 0
    is_newest = np.diff(meters, append=-1) != 0
    lacks_parts = is_newest & (is_oldest | (part_counts < np.roll(part_counts, 1)))
    is_in_such_a_stamp: Flags = lacks_parts[stamps]
    return is_in_such_a_stamp


def _is_ahead_of_other_direction(readings: Records) -> Flags:
    """Flag import that is newer than the meter's newest export, and the reverse, unless the wait is too long."""
    meters = readings["meter"]
    starts = readings["start"]
    newest_import = _highest_by_meter(meters, np.where(readings["channel"] == IMPORT, starts, _NEVER))
    newest_export = _highest_by_meter(meters, np.where(readings["channel"] == EXPORT, starts, _NEVER))
    is_awaited = np.abs(newest_import - newest_export) <= CHANNEL_WAIT_S
    is_ahead: Flags = is_awaited[meters] & (starts > np.minimum(newest_import, newest_export)[meters])
    return is_ahead


def _highest_by_meter(meters: Ints, values: Ints) -> Ints:
    highest = np.full(meters.max() + 1, _NEVER)
    np.maximum.at(highest, meters, values)
    return highest


def _not_among(readings: Records, earlier: Records) -> Records:
    """Return the readings that `earlier` lacks. Those of one meter and stamp are matched in their order."""
    if not len(earlier) or not len(readings):
        return readings
    earlier = earlier.take(_keys(earlier).argsort(kind="stable"))
    order = _keys(readings).argsort(kind="stable")
    keys = _keys(readings)[order]
    places_within_stamp = np.arange(len(keys)) - keys.searchsorted(keys)
    counterparts = _keys(earlier).searchsorted(keys) + places_within_stamp
    as_bytes = np.dtype((np.void, READING.itemsize))  # Unlike their fields, the bytes of two nulls are equal.
    differs = readings.view(as_bytes)[order] != earlier.view(as_bytes).take(counterparts, mode="clip")
    return readings.take(np.sort(order[differs | (counterparts >= len(earlier))]))


def _keys(readings: Records) -> Ints:
    """Return one number for each meter and stamp. The low 36 bits of a stamp tell two thousand years apart."""
    keys: Ints = readings["meter"].astype(np.int64) << 36 | readings["start"] & (1 << 36) - 1
    return keys
