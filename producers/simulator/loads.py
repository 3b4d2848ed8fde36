"""The physics of the simulator: one sky, and the kinds of load that add up to a meter's readings."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from metercast.stream.arrays import Flags, Floats
from metercast.stream.calendar import DAY


class Hour(NamedTuple):
    clock: int  # the hour of the day
    weekday: int  # Monday is 0
    edges: Floats  # (readings + 1, 1) from 0 to 1: where the hour's readings begin and end
    temperature_c: float
    humidity_pct: float
    daylight_hours: float
    clearness: float

    @property
    def middles(self) -> Floats:
        return (self.edges[1:] + self.edges[:-1]) / 2

    def share_between(self, begin: Floats, end: Floats) -> Floats:
        """How much of each reading lies between two moments, counted in hours from this hour's start."""
        return np.diff(np.clip(self.edges, begin, np.maximum(begin, end)), axis=0) * (len(self.edges) - 1)


class Load(Protocol):
    def power(self, hour: Hour) -> Floats:
        """Mean kW by reading and meter. It is called for each hour in turn."""


class Dice:
    """Draws one value for each meter."""

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self.rng = rng
        self.count = count

    def between(self, low: float, high: float, share: float = 1) -> Floats:
        """Zero for all but `share` of the meters."""
        return self.rng.uniform(low, high, self.count) * (self.rng.random(self.count) < share)

    def around(self, low: float, high: float, share: float = 1) -> Floats:
        """The same, but evenly spread over orders of magnitude."""
        return np.exp(self.between(np.log(low), np.log(high))) * self.between(1, 1, share)

    def drift(self, memory: float | Floats) -> Iterator[Floats]:
        """Noise of unit variance that keeps this share of its last value."""
        value = self.rng.standard_normal(self.count)
        while True:
            yield value
            value = memory * value + np.sqrt(1 - memory**2) * self.rng.standard_normal(self.count)


def sky(rng: np.random.Generator, local_hours: list[int], readings: int) -> Iterator[Hour]:
    climate_c = rng.uniform(4, 22)
    edges = np.linspace(0, 1, readings + 1)[:, None]
    noise = Dice(rng, 3).drift(np.array([0.99, 0.93, 0.97]))
    for hour, (warmth, cloud, damp) in zip(local_hours, noise, strict=False):
        summer = -np.cos(2 * np.pi * hour / DAY / 365.25)
        afternoon = np.cos(2 * np.pi * (hour - 15) / DAY)
        yield Hour(
            clock=hour % DAY,
            weekday=(hour // DAY + 3) % 7,
            edges=edges,
            temperature_c=climate_c + 9 * summer + 4 * afternoon + 3 * warmth,
            humidity_pct=min(max(65 - 15 * afternoon + 12 * damp, 10), 100),
            daylight_hours=12 + 3.5 * summer,
            clearness=min(max(0.9 - 0.4 * cloud, 0.1), 1),
        )


def _bump(clock: Floats, centre: float | Floats, width: float | Floats) -> Floats:
    bump: Floats = np.exp(-0.5 * (((clock - centre + 12) % DAY - 12) / width) ** 2)
    return bump


class Activity:
    """What people do: a daily shape that differs at weekends, with bursts that average out over many loads."""

    def __init__(self, dice: Dice, homes: Floats, is_workplace: Flags) -> None:
        self._dice = dice
        self._is_workplace = is_workplace
        self._base = dice.around(0.03, 0.5)
        self._peak = dice.around(0.15, 1.5)
        # Four peaks: morning, midday, evening, and one at any time.
        self._centres = np.stack([dice.between(6, 9), dice.between(10, 15), dice.between(17, 22), dice.between(0, DAY)])
        heights = [dice.between(0, 1), dice.between(0, 0.8), dice.between(0.4, 1), dice.between(0, 1, 0.4)]
        self._heights = np.stack(heights)
        self._widths = np.stack([dice.around(0.5, 2), dice.around(0.6, 4), dice.around(1, 3), dice.around(0.4, 3)])
        self._ramp = dice.around(0.2, 3)
        self._workdays = dice.between(4.5, 6.5).round()
        self._day_off = dice.between(0, 0.5)
        self._spread = dice.between(0.3, 1) / homes**0.45
        self._wander = dice.around(0.02, 0.2) / homes**0.1
        self._quick = dice.drift(dice.between(0.2, 0.9))
        self._slow = dice.drift(1 - dice.around(0.003, 0.1))
        self._noise = next(self._quick), next(self._slow)
        self._can_leave = homes == 1
        self._is_away = np.zeros(dice.count, bool)

    def power(self, hour: Hour) -> Floats:
        before = self._noise
        self._noise = (next(self._quick), next(self._slow))
        quick, slow = (old + hour.middles * (new - old) for old, new in zip(before, self._noise, strict=True))
        clock = hour.clock + hour.middles
        is_off = hour.weekday >= self._workdays
        centres = self._centres + is_off * [[1.5], [0], [0], [0]]  # people sleep in
        at_home = (self._heights * _bump(clock[:, None], centres, self._widths)).sum(1)
        at_work = np.clip(np.minimum(clock - self._centres[0], self._centres[2] - clock) / self._ramp, 0, 1)
        shape = np.where(self._is_workplace, (at_work + at_home / 4) * np.where(is_off, self._day_off, 1), at_home)
        self._is_away ^= self._can_leave & (self._dice.between(0, 1) < np.where(self._is_away, 1 / 70, 1 / 700))
        bursts = np.exp(self._spread * (quick + 0.7 * self._dice.rng.standard_normal(quick.shape)) - self._spread**2)
        kw: Floats = self._base * bursts**0.15 + self._peak * shape * bursts * ~self._is_away
        return kw * np.exp(self._wander * slow)


class Appliance:
    """A steady draw that starts at random near a favourite time of day: an oven, a dryer, a car."""

    def __init__(self, dice: Dice, kw: Floats, hours: Floats, starts_a_day: Floats) -> None:
        self._dice = dice
        self._kw = kw
        self._hours = hours
        self._centre = dice.between(7, 24)
        self._width = dice.around(0.5, 5)
        self._chance = starts_a_day / self._width / 2.5
        self._variety = dice.between(0.05, 0.7)
        self._begin = self._end = np.zeros(dice.count)

    def power(self, hour: Hour) -> Floats:
        chance = self._chance * _bump(np.array(hour.clock + 0.5), self._centre, self._width)
        starts = (self._end <= 1) & (self._dice.between(0, 1) < chance)
        moment = self._dice.between(0, 1)
        length = self._hours * np.exp(self._variety * self._dice.rng.standard_normal(len(starts)))
        self._begin = np.where(starts, moment, self._begin - 1)
        self._end = np.where(starts, moment + length, self._end - 1)
        return self._kw * hour.share_between(self._begin, self._end)


class Timer:
    """A load that a clock switches on and that stops when it is done: a water heater, a pump, a storage heater."""

    def __init__(self, dice: Dice, kw: Floats) -> None:
        self._kw = kw
        self._on_at = (dice.between(0, DAY) * 4).round() / 4
        self._hours = dice.around(0.4, 5)
        self._variety = dice.between(0, 0.6, 0.8)
        self._noise = dice.drift(dice.between(0.8, 0.995))
        self._begin = self._end = np.zeros(dice.count)

    def power(self, hour: Hour) -> Floats:
        starts = self._on_at % DAY // 1 == hour.clock
        length = self._hours * np.exp(self._variety * next(self._noise))
        self._begin = np.where(starts, self._on_at % 1, self._begin - 1)
        self._end = np.where(starts, self._begin + length, self._end - 1)
        return self._kw * hour.share_between(self._begin, self._end)


class Climate:
    """Heating and cooling. A single home's cycles on and off, and catches up after hours in which it is locked out."""

    def __init__(self, dice: Dice, homes: Floats) -> None:
        self._dice = dice
        self._cycles = (homes == 1) & (dice.between(0, 1) < 0.7)
        self._heating = dice.around(0.01, 0.2, 0.5)
        self._cooling = dice.around(0.01, 0.2, 0.35)
        self._capacity = np.maximum(self._heating, self._cooling) * dice.between(20, 45) + 1e-9
        self._rate = 1 / dice.around(0.4, 5)
        self._jitter = dice.between(0.02, 0.4)
        self._phase = dice.between(0, 1)
        self._lock_at = np.stack([(dice.between(0, DAY) * 2).round() / 2 for _ in range(3)])
        self._lock_hours = np.stack([(dice.between(1, 4) * 2).round() / 2 for _ in range(3)])
        self._lock_hours *= self._cycles & (dice.between(0, 1) < 0.5)
        self._noise = dice.drift(0.9)
        self._owed = np.zeros(dice.count)

    def power(self, hour: Hour) -> Floats:
        muggy_c = hour.temperature_c + 0.06 * (hour.humidity_pct - 50)
        wanted = self._heating * max(16 - hour.temperature_c, 0) + self._cooling * max(muggy_c - 21, 0)
        wanted *= np.exp(np.where(self._cycles, 0.15, 0.04) * next(self._noise))
        duty = np.minimum((wanted + self._owed) / self._capacity, 1)
        rate = self._rate * np.exp(self._jitter * self._dice.rng.standard_normal(len(duty)))
        phases = self._phase + rate * hour.edges
        running = np.diff(phases // 1 * duty + np.minimum(phases % 1, duty), axis=0) / np.diff(phases, axis=0)
        locked = ((hour.clock + hour.middles[:, None] - self._lock_at) % DAY < self._lock_hours).any(1)
        self._phase = phases[-1] % 1
        self._owed = np.where(locked.any(0), self._owed + wanted * locked.mean(0), 0.4 * self._owed)
        return np.where(self._cycles, self._capacity * running * ~locked, wanted)


class Solar:
    def __init__(self, dice: Dice, kw: Floats) -> None:
        self._dice = dice
        self._kw = kw
        self._noon = dice.between(11, 14)

    def power(self, hour: Hour) -> Floats:
        sun = np.cos(np.pi * np.clip((hour.clock + hour.middles - self._noon) / hour.daylight_hours, -0.5, 0.5))
        passing = np.exp((1 - hour.clearness) * 0.5 * self._dice.rng.standard_normal(sun.shape))
        kw: Floats = -self._kw * sun**1.5 * np.minimum(hour.clearness * passing, 1) * hour.daylight_hours / 16
        return kw
