"""Observed and forecast weather by station. A value counts from when it was issued, so no forecast sees the future.

All values lie in one sorted array. A value's key packs its station, its hour and the minute of its issue into one
integer, in that order, so one binary search finds the last value for an hour that had been issued by a given time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Floats, Ints, Records
from metercast.stream.calendar import DAY
from metercast.stream.errors import InputError

MOST_VALUES = 4_000_000  # These take 64 MB. Past them, the oldest hours go.
DROPPED_SHARE = 0.25
MOST_STATIONS = 1 << 15
# A temperature or a humidity beyond these is an error code.
LOWEST = np.array([-90, 0])
HIGHEST = np.array([60, 100])
VALUE = np.dtype(
    [("station", "<i4"), ("hour", "<i8"), ("issued_s", "<i8"), ("temperature_c", "<f4"), ("humidity_pct", "<f4")]
)

_HOUR_BITS = 21  # These reach past 2100, and so do the minutes.
_MINUTE_BITS = 27
_UNKNOWN_STATION = -1
_FIRST_KEY = -1  # It lies before every real key, so that a search always finds something.


class StationValues(NamedTuple):
    """All that a `Weather` holds, in a form that can be stored."""

    stations: list[str]
    values: Records  # of VALUE, whose `station` is an index into `stations`


class _Sorted(NamedTuple):
    keys: Ints
    values: Floats  # (n, 2) temperature and humidity


class Weather:
    def __init__(self) -> None:
        self.stations: dict[str, int] = {}  # the code of each station that some meter has, counted from 0
        # The keys and values are replaced as one, since the status page reads them from another thread.
        self._known = _Sorted(np.array([_FIRST_KEY], np.int64), np.full((1, 2), np.nan, np.float32))

    def add(self, stations: Sequence[str], hours: Ints, issued_s: Ints, values: Floats) -> None:
        """Add rows of temperature and humidity. Of two with one station, hour and minute of issue, the later wins."""
        if len(self.stations) > MOST_STATIONS:
            raise InputError(f"meters_table: it has more than {MOST_STATIONS:,} weather stations")
        codes = np.array([self.stations.get(station, _UNKNOWN_STATION) for station in stations], np.int64)
        minutes = issued_s // 60
        fits_a_key = (codes != _UNKNOWN_STATION) & (hours >> _HOUR_BITS == 0) & (minutes >> _MINUTE_BITS == 0)
        plausible = np.where((values >= LOWEST) & (values <= HIGHEST), values, np.nan)
        self._insert(_key(codes, hours, minutes)[fits_a_key], plausible[fits_a_key])
        if len(self._known.keys) > MOST_VALUES:
            self._drop_oldest_hours()

    def _insert(self, keys: Ints, values: Floats) -> None:
        # Of equal keys only the last is kept, so that a table which is sent again and again takes no more room.
        keys, places_from_end = np.unique(keys[::-1], return_index=True)
        values = values[::-1][places_from_end]
        known = self._known
        places = known.keys.searchsorted(keys)
        is_new = known.keys.take(places, mode="clip") != keys
        known.values[places[~is_new]] = values[~is_new]
        self._known = _Sorted(
            np.insert(known.keys, places[is_new], keys[is_new]),
            np.insert(known.values, places[is_new], values[is_new], axis=0),
        )

    def _drop_oldest_hours(self) -> None:
        keys, values = self._known
        hours = _hour_in(keys)
        is_kept = (hours > np.quantile(hours, DROPPED_SHARE)) | (keys == _FIRST_KEY)
        self._known = _Sorted(keys[is_kept], values[is_kept])

    def last_day(self, stations: Ints, origins: Ints, phase_s: int) -> Floats:
        """Return the 24 hours up to each origin, as they were last issued before that hour ended.

        The result has the shape (n, 2, 24), with temperature before humidity, and NaN where nothing is known.
        """
        distinct, inverse = np.unique(_key(stations.astype(np.int64), origins, 0), return_inverse=True)
        end_minutes = (_hour_in(distinct) + 1) * 60 + phase_s // 60
        wanted = distinct[:, None] + (np.arange(1 - DAY, 1) << _MINUTE_BITS)
        keys, values = self._known
        found = (keys.searchsorted(wanted + end_minutes[:, None]) - 1).clip(0)
        is_same_hour = keys[found] >> _MINUTE_BITS == wanted >> _MINUTE_BITS
        days: Floats = np.where(is_same_hour[:, :, None], values[found], np.nan).swapaxes(1, 2)[inverse]
        return days

    def contents(self) -> StationValues:
        keys = self._known.keys[1:]
        values = np.zeros(len(keys), VALUE)
        values["station"] = keys >> (_HOUR_BITS + _MINUTE_BITS)
        values["hour"] = _hour_in(keys)
        values["issued_s"] = keys % (1 << _MINUTE_BITS) * 60
        values["temperature_c"], values["humidity_pct"] = self._known.values[1:].T
        return StationValues(list(self.stations), values)

    def restore(self, contents: StationValues) -> None:
        """Add what `contents` gave, for those of its stations that are still in use."""
        values = contents.values
        stations = [contents.stations[code] for code in values["station"].tolist()]
        measures = np.column_stack([values["temperature_c"], values["humidity_pct"]])
        self.add(stations, values["hour"], values["issued_s"], measures)


def _key(stations: Ints, hours: Ints, minutes: Ints | int) -> Ints:
    return (stations << _HOUR_BITS | hours) << _MINUTE_BITS | minutes


def _hour_in(keys: Ints) -> Ints:
    return (keys >> _MINUTE_BITS) % (1 << _HOUR_BITS)
