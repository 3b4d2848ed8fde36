"""Observed and forecast weather by station. A value counts from when it was issued, so no forecast sees the future."""

from collections.abc import Sequence

import numpy as np

from metercast.stream.arrays import Floats, Ints
from metercast.stream.calendar import DAY
from metercast.stream.errors import InputError

MOST_VALUES = 4_000_000  # 64 MB; past it, the oldest hours go
MOST_STATIONS = 1 << 15
_HOUR_BITS, _MINUTE_BITS = 21, 27  # which reach past 2100
PLAUSIBLE = np.array([[-90, 0], [60, 100]])  # beyond these, a temperature or a humidity is an error code


class Weather:
    def __init__(self) -> None:
        self.stations: dict[str, int] = {}  # those that some meter has
        self._keys = np.zeros(1, np.int64)  # sorted: station, hour, and the minute of issue
        self._values = np.full((1, 2), np.nan, np.float32)

    def add(self, stations: Sequence[str], hours: Ints, issued_s: Ints, values: Floats) -> None:
        """`values` has each one's temperature and humidity. Of two with one time of issue, the later wins."""
        if len(self.stations) > MOST_STATIONS:
            raise InputError(f"meters_table: it has more than {MOST_STATIONS:,} weather stations")
        codes = np.array([self.stations.get(station, -1) for station in stations], np.int64)
        values = np.where((PLAUSIBLE[0] <= values) & (values <= PLAUSIBLE[1]), values, np.nan)
        used = (codes >= 0) & (hours >> _HOUR_BITS == 0) & (issued_s // 60 >> _MINUTE_BITS == 0)
        keys = _key(codes, hours, issued_s // 60)[used]
        order = keys.argsort(kind="stable")
        places = self._keys.searchsorted(keys[order], "right")
        self._keys = np.insert(self._keys, places, keys[order])
        self._values = np.insert(self._values, places, values[used][order], 0)
        if len(self._keys) > MOST_VALUES:
            ages = self._keys >> _MINUTE_BITS & (1 << _HOUR_BITS) - 1
            kept = (ages > np.quantile(ages, 0.25)) | (self._keys == 0)
            self._keys = self._keys[kept]
            self._values = self._values[kept]

    def last_day(self, stations: Ints, origins: Ints, phase_s: int) -> Floats:
        """(n, 2, 24) up to each origin, as last issued before that hour ended. NaN where there is none."""
        pairs, inverse = np.unique(_key(stations.astype(np.int64), origins, 0), return_inverse=True)
        ends = ((pairs >> _MINUTE_BITS & (1 << _HOUR_BITS) - 1) + 1) * 60 + phase_s // 60
        wanted = pairs[:, None] + (np.arange(1 - DAY, 1) << _MINUTE_BITS)
        found = (self._keys.searchsorted(wanted + ends[:, None]) - 1).clip(0)
        is_known = self._keys[found] >> _MINUTE_BITS == wanted >> _MINUTE_BITS
        days: Floats = np.where(is_known[:, :, None], self._values[found], np.nan).swapaxes(1, 2)[inverse]
        return days


def _key(stations: Ints, hours: Ints, minutes: Ints | int) -> Ints:
    return (stations << _HOUR_BITS | hours) << _MINUTE_BITS | minutes
