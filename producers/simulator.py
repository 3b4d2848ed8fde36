"""A seeded synthetic fleet: homes, some with solar panels or a timed heater, offices and feeders under one sky."""

from collections.abc import Iterator

import numpy as np

from stream.arrays import Floats
from stream.calendar import DAY, HOUR, Calendar
from stream.readings import Readings, reading_rows

BATCH_READINGS = 1 << 16


def simulate(
    meters: int, days: int, first_start: int, interval_s: int, seed: int, calendar: Calendar
) -> Iterator[Readings]:
    """Readings in time order. The ids start with `sim-`, so that nobody takes them for real meters."""
    rng = np.random.default_rng(seed)
    meter_ids = [f"sim-{number:06d}" for number in range(1, meters + 1)]
    sky, fleet = _Sky(rng), _Fleet(meters, rng)
    offsets = np.arange(0, HOUR, interval_s)[:, None]
    hours = calendar.first_hour_from(first_start) + np.arange(days * DAY)
    waiting = []
    for start, local_hour in zip(calendar.start_of(hours), calendar.local(hours), strict=True):
        sky.advance(local_hour)
        kw = fleet.power(local_hour, (offsets + interval_s / 2) / HOUR, sky)
        waiting.append(
            reading_rows(
                kw.size,
                start=np.repeat(start + offsets, meters),
                meter=np.tile(np.arange(meters), len(offsets)),
                kwh=(kw * interval_s / HOUR).round(4).ravel(),
                interval_s=interval_s,
                temperature_c=round(sky.temperature_c, 1),
                humidity_pct=round(sky.humidity_pct),
            )
        )
        if len(waiting) * kw.size >= BATCH_READINGS:
            yield Readings(meter_ids, np.concatenate(waiting))
            waiting = []
    if waiting:
        yield Readings(meter_ids, np.concatenate(waiting))


def _drift(value: Floats, memory: float | Floats, rng: np.random.Generator) -> Floats:
    """One step of noise that keeps unit variance and this share of its last value."""
    stepped: Floats = memory * value + np.sqrt(1 - memory**2) * rng.standard_normal(value.shape)
    return stepped


def _bump(clock: Floats, centre: float | Floats, width: float | Floats) -> Floats:
    bump: Floats = np.exp(-0.5 * (((clock - centre + 12) % DAY - 12) / width) ** 2)
    return bump


class _Sky:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._climate_c = rng, rng.uniform(7, 22)
        self._noise: Floats = rng.standard_normal(3)

    def advance(self, local_hour: int) -> None:
        self._noise = _drift(self._noise, np.array([0.99, 0.93, 0.97]), self._rng)
        warmth, cloud, damp = self._noise
        summer = -np.cos(2 * np.pi * local_hour / DAY / 365.25)
        afternoon = np.cos(2 * np.pi * (local_hour % DAY - 15) / DAY)
        self.daylight_hours = 12 + 3.5 * summer
        self.clearness = float(np.clip(0.9 - 0.4 * cloud, 0.1, 1))
        self.temperature_c = float(self._climate_c + 9 * summer + 4 * afternoon + 3 * warmth)
        self.humidity_pct = float(np.clip(65 - 15 * afternoon + 12 * damp, 10, 100))


class _Fleet:
    def __init__(self, count: int, rng: np.random.Generator) -> None:
        def between(low: float, high: float, share: float = 1) -> Floats:
            return rng.uniform(low, high, count) * (rng.random(count) < share)

        self._rng, kind = rng, rng.random(count)
        self._office = kind > 0.85
        self._homes = np.where(kind > 0.7, np.exp(between(2, 8)), 1).round()  # how many loads average out
        self._base, self._active = between(0.05, 0.4), between(0.3, 1.5)
        self._morning, self._evening, self._day_share = between(6, 9), between(17, 21), between(0.1, 0.6)
        self._weekend_share = between(0, 0.5)
        self._heating, self._cooling = between(0, 0.08, 0.4), between(0, 0.12, 0.4)
        self._solar = between(1, 6, 0.3) / self._homes**0.3
        self._heater, self._heater_on = between(1, 4, 0.25) * (self._homes == 1), between(0, DAY).round()
        self._memory = np.stack([between(0.2, 0.8), between(0.95, 0.995)])
        self._noise: Floats = rng.standard_normal((2, count))
        self._heater_hours = between(1, 3)

    def power(self, local_hour: int, into_hour: Floats, sky: _Sky) -> Floats:
        """kW by reading of the hour and meter."""
        before, self._noise = self._noise, _drift(self._noise, self._memory, self._rng)
        quick, slow = (old + into_hour * (new - old) for old, new in zip(before, self._noise, strict=True))
        clock, weekend = local_hour % DAY + into_hour, (local_hour // DAY + 3) % 7 >= 5

        at_home = 0.6 * _bump(clock, self._morning + 1.5 * weekend, 1.2) + _bump(clock, self._evening, 2)
        at_home += (self._day_share + 0.2 * weekend) * _bump(clock, 13, 3.5)
        at_work = np.clip(np.minimum(clock - self._morning, self._evening - clock) / 1.5, 0, 1)
        activity = np.where(self._office, at_work * (self._weekend_share if weekend else 1), at_home)
        spread = 0.7 / self._homes**0.4
        bursts = np.exp(spread * (quick + 0.7 * self._rng.standard_normal(quick.shape)) - spread**2 / 2)
        muggy_c = sky.temperature_c + 0.06 * (sky.humidity_pct - 50)
        climate = self._heating * max(14 - sky.temperature_c, 0) + self._cooling * max(muggy_c - 22, 0)
        load = self._base * bursts**0.2 + (self._active * activity + climate * (0.5 + activity)) * bursts

        if local_hour % DAY == 12:
            self._heater_hours = np.clip(self._heater_hours + self._rng.normal(0, 0.3, len(self._base)), 0.5, 4)
        heater = self._heater * ((clock - self._heater_on) % DAY < self._heater_hours)
        sun = np.cos(np.pi * np.clip((clock - 12.5) / sky.daylight_hours, -0.5, 0.5)) ** 1.5
        solar = self._solar * sun * sky.clearness * sky.daylight_hours / 16
        kw: Floats = self._homes * (load * np.exp(0.08 * slow) + heater - solar)
        return kw
