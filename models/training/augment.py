"""New meters made from real ones, so that the network meets more kinds of load and feed than the data holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from metercast.stream.arrays import Floats, Records
from metercast.stream.calendar import DAY, HOUR, WEEK
from metercast.stream.readings import Readings, reading_rows

LONGEST_WEEKS = 26


@dataclass(frozen=True)
class Fleet:
    """Meters with one interval, as a matrix that starts and ends on a whole hour."""

    first_start: int
    per_hour: int
    series: Floats  # (3, meters, hours * per_hour): kWh, temperature and humidity; NaN where missing


def to_fleet(batches: Iterable[Readings], phase_s: int = 0) -> Fleet:
    """The batches must share their ids."""
    rows = np.concatenate([batch.rows for batch in batches])
    interval_s = int(rows["interval_s"].min())
    first_start = (int(rows["start"].min()) - phase_s) // HOUR * HOUR + phase_s
    hours = (int(rows["start"].max()) - first_start) // HOUR + 1
    per_hour = HOUR // interval_s
    series = np.full((3, rows["meter"].max() + 1, hours * per_hour), np.nan, np.float32)
    series[:, rows["meter"], (rows["start"] - first_start) // interval_s] = [
        rows[name] for name in ("value", "temperature_c", "humidity_pct")
    ]
    return Fleet(first_start, per_hour, series)


def variations(fleet: Fleet, hours: int, rng: np.random.Generator) -> Iterator[Readings]:
    """Varied stretches of the fleet's meters, each under an id of its own, until they add up to `hours`."""
    number = 0
    while hours > 0:
        rows = _variation(fleet, rng)
        number = number + 1
        hours = hours - max(1, int(rows["interval_s"].sum()) // HOUR)
        yield Readings([str(number)], rows)


def _variation(fleet: Fleet, rng: np.random.Generator) -> Records:
    per_hour = fleet.per_hour
    (_, meters, slots) = fleet.series.shape
    hours = slots // per_hour
    length = int(rng.integers(2 * DAY, 2 * WEEK)) if rng.random() < 0.3 else LONGEST_WEEKS * WEEK
    first = int(rng.integers(-length // 2, hours - min(length // 2, hours - 1)))
    span = slice(max(first, 0) * per_hour, (first + length) * per_hour)
    series = fleet.series[:, rng.integers(meters), span].copy()

    if rng.random() < 0.4:  # a building with more tenants, or a whole feeder
        count = int(np.exp(rng.uniform(0, np.log(min(meters, 200))))) if rng.random() < 0.3 else 1
        others = fleet.series[0, rng.choice(meters, count, replace=False), span]
        others = others[np.isnan(others).mean(1) < 0.02]
        series[0] += (rng.uniform(0.1, 1, (len(others), 1)) * others).sum(0)
    if per_hour > 1 and rng.random() < 0.3:
        coarser = int(rng.choice([count for count in (1, 2, 4) if count < per_hour and per_hour % count == 0]))
        series = series.reshape(3, -1, per_hour // coarser).mean(2)
        series[0] *= per_hour // coarser
        per_hour = coarser
    if rng.random() < 0.15:
        for start in rng.integers(series.shape[1] + 1, size=1 + length // WEEK):
            series[0, start : start + int(np.exp(rng.uniform(0, np.log(3 * DAY * per_hour))))] = np.nan
    series[1:][rng.random(2) < 0.3] = np.nan
    shift = int(rng.integers(-3, 4)) if rng.random() < 0.3 else 0

    present = np.flatnonzero(~np.isnan(series[0]))
    kwh, temperature_c, humidity_pct = series[:, present]
    start = fleet.first_start + (max(first, 0) + shift) * HOUR + present * (HOUR // per_hour)
    return reading_rows(
        len(present),
        start=start,
        value=kwh,
        interval_s=HOUR // per_hour,
        temperature_c=temperature_c,
        humidity_pct=humidity_pct,
    )
