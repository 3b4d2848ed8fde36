"""New meters made from real ones, so that the network meets more kinds of load and feed than the data holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from metercast.stream.arrays import Floats, Records
from metercast.stream.calendar import DAY, HOUR, WEEK
from metercast.stream.readings import Readings, reading_rows

QUANTITIES = ("value", "temperature_c", "humidity_pct")  # the fields of a reading that a fleet keeps
ENERGY, TEMPERATURE, HUMIDITY = range(len(QUANTITIES))

# The share of the variations that get each change.
SHORT_CHANCE = 0.3
SUMMED_CHANCE = 0.4
FEEDER_CHANCE = 0.3  # of those that are summed
COARSER_CHANCE = 0.3
OUTAGES_CHANCE = 0.15
NO_WEATHER_CHANCE = 0.3  # for temperature and humidity, each on its own
SHIFTED_CHANCE = 0.3

LONG_HOURS = 26 * WEEK
MAX_FEEDER_METERS = 200
MAX_MISSING_SHARE = 0.02  # A meter that lacks more is not added to another.
MAX_OUTAGE_HOURS = 3 * DAY
MAX_SHIFT_HOURS = 3


@dataclass(frozen=True)
class Fleet:
    """Meters with one interval, as a matrix that starts and ends on a whole hour."""

    first_start: int
    per_hour: int  # readings
    series: Floats  # (QUANTITIES, meters, hours * per_hour); NaN where missing

    @property
    def meters(self) -> int:
        return int(self.series.shape[1])

    @property
    def hours(self) -> int:
        return int(self.series.shape[2]) // self.per_hour


def to_fleet(batches: Iterable[Readings], phase_s: int = 0) -> Fleet:
    """Lay out batches of readings, which must share their ids, as one matrix."""
    rows = np.concatenate([batch.rows for batch in batches])
    interval_s = int(rows["interval_s"].min())
    per_hour = HOUR // interval_s
    first_start = (int(rows["start"].min()) - phase_s) // HOUR * HOUR + phase_s
    hours = (int(rows["start"].max()) - first_start) // HOUR + 1
    meters = rows["meter"].max() + 1

    series = np.full((len(QUANTITIES), meters, hours * per_hour), np.nan, np.float32)
    slots = (rows["start"] - first_start) // interval_s
    series[:, rows["meter"], slots] = [rows[name] for name in QUANTITIES]
    return Fleet(first_start, per_hour, series)


def variations(fleet: Fleet, hours: int, rng: np.random.Generator) -> Iterator[Readings]:
    """Yield varied stretches of the fleet's meters, each under an id of its own, until they add up to `hours`."""
    number = 0
    while hours > 0:
        rows = _variation(fleet, rng)
        number += 1
        hours -= max(1, int(rows["interval_s"].sum()) // HOUR)
        yield Readings([str(number)], rows)


def _variation(fleet: Fleet, rng: np.random.Generator) -> Records:
    """Return a random stretch of a random meter, with some random changes."""
    hours = int(rng.integers(2 * DAY, 2 * WEEK)) if rng.random() < SHORT_CHANCE else LONG_HOURS
    # The stretch may hang over either end of the fleet by half, so that the ends are drawn as well.
    start_hour = int(rng.integers(-hours // 2, fleet.hours - min(hours // 2, fleet.hours - 1)))
    first_hour = max(start_hour, 0)
    per_hour = fleet.per_hour
    slots = slice(first_hour * per_hour, (start_hour + hours) * per_hour)
    series = fleet.series[:, rng.integers(fleet.meters), slots].copy()  # (QUANTITIES, slots)

    if rng.random() < SUMMED_CHANCE:
        series[ENERGY] += _load_of_other_meters(fleet, slots, rng)
    if per_hour > 1 and rng.random() < COARSER_CHANCE:
        series, per_hour = _with_longer_interval(series, per_hour, rng)
    if rng.random() < OUTAGES_CHANCE:
        _cut_outages(series[ENERGY], per_hour, count=1 + hours // WEEK, rng=rng)
    for quantity in (TEMPERATURE, HUMIDITY):
        if rng.random() < NO_WEATHER_CHANCE:
            series[quantity] = np.nan
    if rng.random() < SHIFTED_CHANCE:
        first_hour += int(rng.integers(-MAX_SHIFT_HOURS, MAX_SHIFT_HOURS + 1))
    return _to_rows(series, fleet.first_start + first_hour * HOUR, interval_s=HOUR // per_hour)


def _load_of_other_meters(fleet: Fleet, slots: slice, rng: np.random.Generator) -> Floats:
    """Return the load that turns a meter into a building with one more tenant, or into a whole feeder."""
    is_feeder = rng.random() < FEEDER_CHANCE
    count = _log_uniform(min(fleet.meters, MAX_FEEDER_METERS), rng) if is_feeder else 1
    others = fleet.series[ENERGY, rng.choice(fleet.meters, count, replace=False), slots]
    others = others[np.isnan(others).mean(1) < MAX_MISSING_SHARE]
    sizes = rng.uniform(0.1, 1, (len(others), 1))
    total: Floats = (sizes * others).sum(0)
    return total


def _with_longer_interval(series: Floats, per_hour: int, rng: np.random.Generator) -> tuple[Floats, int]:
    """Return the series as a meter with fewer readings an hour would have sent it, and that number."""
    choices = [count for count in (1, 2, 4) if count < per_hour and per_hour % count == 0]
    new_per_hour = int(rng.choice(choices))
    joined = per_hour // new_per_hour
    series = series.reshape(len(QUANTITIES), -1, joined).mean(2)
    series[ENERGY] *= joined  # Energy adds up, while weather is averaged.
    return series, new_per_hour


def _cut_outages(kwh: Floats, per_hour: int, count: int, rng: np.random.Generator) -> None:
    for first in rng.integers(len(kwh) + 1, size=count):
        length = _log_uniform(MAX_OUTAGE_HOURS * per_hour, rng)
        kwh[first : first + length] = np.nan


def _log_uniform(limit: int, rng: np.random.Generator) -> int:
    """Draw a whole number from 1 up to the limit, evenly over orders of magnitude."""
    return int(np.exp(rng.uniform(0, np.log(limit))))


def _to_rows(series: Floats, first_start: int, interval_s: int) -> Records:
    slots = np.flatnonzero(~np.isnan(series[ENERGY]))
    quantities = dict(zip(QUANTITIES, series[:, slots], strict=True))
    return reading_rows(len(slots), start=first_start + slots * interval_s, interval_s=interval_s, **quantities)
