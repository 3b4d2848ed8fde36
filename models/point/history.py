"""Preprocessed hours with their calendar and weather: all that a point model reads."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Flags, Floats, Ints
from metercast.stream.calendar import DAY
from metercast.stream.readings import LATEST_START
from metercast.stream.windows import HOLIDAY_DAYS

CONTEXT = ("month", "weekday", "hour", "day_off", "temperature", "humidity")
_MONTHS = np.arange(LATEST_START // 86400 + 7).astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12


@dataclass(frozen=True)
class History:
    load: Floats  # (n, 336) without gaps, on the model's scale
    weather: Floats  # (n, 2, 24) of the last day; NaN where not given
    local_hour: Ints  # (n,) of the first target hour
    holidays: Flags  # (n, len(HOLIDAY_DAYS))
    holidays_from: Ints  # (n,) the local day of their first
    row: Ints  # (n,) differs between workers, so no served model may read it
    context_range: Floats  # (3, len(CONTEXT)): the lowest, mean and highest in training

    def __len__(self) -> int:
        return len(self.load)

    def take(self, rows: slice | Ints | Flags) -> "History":
        columns = self.load, self.weather, self.local_hour, self.holidays, self.holidays_from, self.row
        load, weather, local_hour, holidays, holidays_from, row = (column[rows] for column in columns)
        return History(load, weather, local_hour, holidays, holidays_from, row, self.context_range)  # type: ignore[arg-type]

    def followed_by(self, load: Floats) -> "History":
        """As if these hours had passed, with yesterday's weather."""
        hours = load.shape[1]
        return replace(
            self,
            load=np.concatenate([self.load[:, hours:], load], 1),
            weather=np.roll(self.weather, -hours, 2),
            local_hour=self.local_hour + hours,
        )

    def raw_context(self, ahead: Ints) -> Floats:
        """(n, len(ahead), CONTEXT) of hours counted from the first target, which has the last hour's weather.

        The engine keeps a day of weather, so earlier days repeat it.
        """
        day, hour = np.divmod(self.local_hour[:, None] + ahead, DAY)
        weekday = (day + 3) % 7
        known_day = (day - self.holidays_from[:, None]).clip(0, len(HOLIDAY_DAYS) - 1)
        day_off = (weekday >= 5) | np.take_along_axis(self.holidays, known_day, 1)
        temperature, humidity = self.weather[:, :, np.minimum(ahead, -1) % DAY].swapaxes(0, 1)
        return np.stack([_MONTHS[day], weekday, hour, day_off, temperature, humidity], 2, dtype=np.float32)

    def context(self, ahead: Ints) -> Floats:
        """From 0 to 1. It is held within what training saw, as nothing was learnt about other months or weather."""
        lowest, mean, highest = self.context_range
        raw = self.raw_context(ahead)
        scaled: Floats = (np.where(np.isnan(raw), mean, raw).clip(lowest, highest) - lowest) / (highest - lowest + 1e-6)
        return scaled


class Sample(NamedTuple):
    history: History
    targets: Floats  # (n, 48) on the model's scale; NaN where unknown

    def take(self, rows: slice | Ints | Flags) -> "Sample":
        return Sample(self.history.take(rows), self.targets[rows])

    def at_most(self, count: int) -> "Sample":
        """At random, since a stride would keep to some hours of the day, or to some meters."""
        rows = np.random.default_rng(0).permutation(len(self.targets))[:count]
        return self.take(np.sort(rows)) if count < len(self.targets) else self
