"""The kinds of load that add up to a simulated meter's readings.

Each class stands for that load at every meter, so its attributes are arrays with a value for each meter. `homes` is a
meter's size: the number of homes whose loads average out behind it.
"""

from typing import Protocol

import numpy as np

from metercast.producers.simulator.dice import Dice
from metercast.producers.simulator.sky import Hour
from metercast.stream.arrays import Flags, Floats
from metercast.stream.calendar import DAY

# People's use has four peaks a day: in the morning, at midday, in the evening, and one at any time.
MORNING, MIDDAY, EVENING, ANY_TIME = range(4)
SLEEP_IN_HOURS = np.array([[1.5], [0], [0], [0]])  # Each peak is this much later on a day off.
MEAN_HOURS_AT_HOME = 700
MEAN_HOURS_AWAY = 70

HEAT_BELOW_C = 16
COOL_ABOVE_C = 21
LOCKOUTS_A_DAY = 3


class Load(Protocol):
    def power(self, hour: Hour) -> Floats:
        """Return (readings, meters) mean kW for each home. This is called for each hour in turn."""


class Activity:
    """What people do: a daily shape that differs on days off, with bursts that average out over many homes."""

    def __init__(self, dice: Dice, homes: Floats, is_workplace: Flags) -> None:
        self._dice = dice
        self._is_workplace = is_workplace
        self._base_kw = dice.log_uniform(0.03, 0.5)
        self._peak_kw = dice.log_uniform(0.15, 1.5)

        # These have a row for each of the four peaks.
        self._peak_times = np.stack([dice.uniform(*hours) for hours in [(6, 9), (10, 15), (17, 22), (0, DAY)]])
        self._peak_heights = np.stack(
            [dice.uniform(0, 1), dice.uniform(0, 0.8), dice.uniform(0.4, 1), dice.uniform(0, 1, share=0.4)]
        )
        self._peak_widths = np.stack([dice.log_uniform(*hours) for hours in [(0.5, 2), (0.6, 4), (1, 3), (0.4, 3)]])

        self._opening_ramp_hours = dice.log_uniform(0.2, 3)
        self._workdays = dice.uniform(4.5, 6.5).round()
        self._day_off_level = dice.uniform(0, 0.5)  # of a workplace

        self._burst_size = dice.uniform(0.3, 1) / homes**0.45
        self._wander_size = dice.log_uniform(0.02, 0.2) / homes**0.1
        self._quick_noise = dice.wandering(memory=dice.uniform(0.2, 0.9))
        self._slow_noise = dice.wandering(memory=1 - dice.log_uniform(0.003, 0.1))
        self._quick_at_start = next(self._quick_noise)
        self._slow_at_start = next(self._slow_noise)

        self._can_leave = homes == 1
        self._is_away = np.zeros(dice.count, bool)

    def power(self, hour: Hour) -> Floats:
        quick, slow = self._noise_during(hour)
        self._leave_or_return()
        burst_noise = quick + 0.7 * self._dice.rng.standard_normal(quick.shape)
        bursts = np.exp(self._burst_size * burst_noise - self._burst_size**2)
        standby_kw = self._base_kw * bursts**0.15
        active_kw = np.where(self._is_away, 0, self._peak_kw * self._daily_shape(hour) * bursts)
        kw: Floats = (standby_kw + active_kw) * np.exp(self._wander_size * slow)
        return kw

    def _noise_during(self, hour: Hour) -> tuple[Floats, Floats]:
        """Return the quick and the slow noise of each reading, on straight lines from the hour's start to its end."""
        quick_at_end = next(self._quick_noise)
        slow_at_end = next(self._slow_noise)
        quick = self._quick_at_start + hour.middles * (quick_at_end - self._quick_at_start)
        slow = self._slow_at_start + hour.middles * (slow_at_end - self._slow_at_start)
        self._quick_at_start = quick_at_end
        self._slow_at_start = slow_at_end
        return quick, slow

    def _leave_or_return(self) -> None:
        changes = self._dice.chance(np.where(self._is_away, 1 / MEAN_HOURS_AWAY, 1 / MEAN_HOURS_AT_HOME))
        self._is_away ^= self._can_leave & changes

    def _daily_shape(self, hour: Hour) -> Floats:
        clock = hour.clock + hour.middles
        is_day_off = hour.weekday >= self._workdays
        peak_times = self._peak_times + np.where(is_day_off, SLEEP_IN_HOURS, 0)
        home: Floats = (self._peak_heights * _bell(clock[:, None], peak_times, self._peak_widths)).sum(1)

        # A workplace is open from the morning peak to the evening peak.
        hours_within_opening = np.minimum(clock - self._peak_times[MORNING], self._peak_times[EVENING] - clock)
        openness = np.clip(hours_within_opening / self._opening_ramp_hours, 0, 1)
        workplace: Floats = (openness + home / 4) * np.where(is_day_off, self._day_off_level, 1)
        return np.where(self._is_workplace, workplace, home)


class _Runs:
    """When each meter's latest run of a device begins and ends, in hours from the start of the present hour."""

    def __init__(self, meters: int) -> None:
        self.begin: Floats = np.zeros(meters)
        self.end: Floats = np.zeros(meters)

    def next_hour(self, starts: Flags, moment: Floats, length: Floats) -> None:
        """Move on by an hour, in which the flagged meters start a new run."""
        self.begin = np.where(starts, moment, self.begin - 1)
        self.end = np.where(starts, moment + length, self.end - 1)


class Appliance:
    """A steady draw that starts at random near a favourite time of day: an oven, a dryer, a car."""

    def __init__(self, dice: Dice, kw: Floats, run_hours: Floats, starts_a_day: Floats) -> None:
        self._dice = dice
        self._kw = kw
        self._run_hours = run_hours
        self._favourite_time = dice.uniform(7, 24)
        self._time_spread = dice.log_uniform(0.5, 5)
        self._top_chance = starts_a_day / self._time_spread / 2.5  # A bell's area is 2.5 times its width.
        self._length_variety = dice.uniform(0.05, 0.7)
        self._runs = _Runs(dice.count)

    def power(self, hour: Hour) -> Floats:
        start_chance = self._top_chance * _bell(np.array(hour.clock + 0.5), self._favourite_time, self._time_spread)
        is_idle = self._runs.end <= 1  # The runs still count from the start of the hour before.
        starts = is_idle & self._dice.chance(start_chance)
        moment = self._dice.uniform(0, 1)
        length = self._run_hours * np.exp(self._length_variety * self._dice.normal())
        self._runs.next_hour(starts, moment, length)
        return self._kw * hour.share_between(self._runs.begin, self._runs.end)


class Timer:
    """A load that a clock switches on and that stops when it is done: a water heater, a pump, a storage heater."""

    def __init__(self, dice: Dice, kw: Floats) -> None:
        self._kw = kw
        self._start_time = _rounded(dice.uniform(0, DAY), steps_an_hour=4)
        self._run_hours = dice.log_uniform(0.4, 5)
        self._length_variety = dice.uniform(0, 0.6, share=0.8)
        self._length_noise = dice.wandering(memory=dice.uniform(0.8, 0.995))
        self._runs = _Runs(dice.count)

    def power(self, hour: Hour) -> Floats:
        start_hour, moment = np.divmod(self._start_time % DAY, 1)
        length = self._run_hours * np.exp(self._length_variety * next(self._length_noise))
        self._runs.next_hour(start_hour == hour.clock, moment, length)
        return self._kw * hour.share_between(self._runs.begin, self._runs.end)


class Climate:
    """Heating and cooling. A single home's cycles on and off, and catches up after hours in which it is locked out."""

    def __init__(self, dice: Dice, homes: Floats) -> None:
        self._dice = dice
        self._is_cycling = (homes == 1) & dice.chance(0.7)
        self._heating_kw_per_c = dice.log_uniform(0.01, 0.2, share=0.5)
        self._cooling_kw_per_c = dice.log_uniform(0.01, 0.2, share=0.35)
        kw_per_c = np.maximum(self._heating_kw_per_c, self._cooling_kw_per_c)
        self._capacity_kw = kw_per_c * dice.uniform(20, 45) + 1e-9  # It is a divisor, so it must not be zero.

        self._cycles_an_hour = 1 / dice.log_uniform(0.4, 5)
        self._cycle_jitter = dice.uniform(0.02, 0.4)
        self._phase = dice.uniform(0, 1)  # how far each meter is through its cycle

        self._lockout_times = _rounded(np.stack([dice.uniform(0, DAY) for _ in range(LOCKOUTS_A_DAY)]), steps_an_hour=2)
        lockout_hours = _rounded(np.stack([dice.uniform(1, 4) for _ in range(LOCKOUTS_A_DAY)]), steps_an_hour=2)
        has_lockouts = self._is_cycling & dice.chance(0.5)
        self._lockout_hours = np.where(has_lockouts, lockout_hours, 0)

        self._demand_noise = dice.wandering(memory=0.9)
        self._owed_kwh: Floats = np.zeros(dice.count)

    def power(self, hour: Hour) -> Floats:
        demand_kw = self._demand_kw(hour)
        duty = np.minimum((demand_kw + self._owed_kwh) / self._capacity_kw, 1)
        running_share = self._run_cycles(hour, duty)

        since_lockouts = (hour.clock + hour.middles[:, None] - self._lockout_times) % DAY  # (readings, 3, meters)
        is_locked = (since_lockouts < self._lockout_hours).any(1)
        missed_kwh = demand_kw * is_locked.mean(0)
        self._owed_kwh = np.where(is_locked.any(0), self._owed_kwh + missed_kwh, 0.4 * self._owed_kwh)

        cycling_kw = np.where(is_locked, 0, self._capacity_kw * running_share)
        return np.where(self._is_cycling, cycling_kw, demand_kw)

    def _demand_kw(self, hour: Hour) -> Floats:
        felt_c = hour.temperature_c + 0.06 * (hour.humidity_pct - 50)
        heating_kw = self._heating_kw_per_c * max(HEAT_BELOW_C - hour.temperature_c, 0)
        cooling_kw = self._cooling_kw_per_c * max(felt_c - COOL_ABOVE_C, 0)
        noise_size = np.where(self._is_cycling, 0.15, 0.04)
        demand_kw: Floats = (heating_kw + cooling_kw) * np.exp(noise_size * next(self._demand_noise))
        return demand_kw

    def _run_cycles(self, hour: Hour, duty: Floats) -> Floats:
        """Return the share of each reading in which the unit runs. It runs for the first `duty` of each cycle."""
        cycles_an_hour = self._cycles_an_hour * np.exp(self._cycle_jitter * self._dice.normal())
        phases = self._phase + cycles_an_hour * hour.edges  # (readings + 1, meters)
        self._phase = phases[-1] % 1
        whole_cycles, part = np.divmod(phases, 1)
        run_so_far = whole_cycles * duty + np.minimum(part, duty)
        return np.diff(run_so_far, axis=0) / np.diff(phases, axis=0)


class Solar:
    """Rooftop panels, whose power is negative."""

    def __init__(self, dice: Dice, kw: Floats) -> None:
        self._dice = dice
        self._kw = kw
        self._noon = dice.uniform(11, 14)

    def power(self, hour: Hour) -> Floats:
        from_noon = (hour.clock + hour.middles - self._noon) / hour.daylight_hours  # -0.5 at sunrise, 0.5 at sunset
        sun = np.cos(np.pi * np.clip(from_noon, -0.5, 0.5))
        passing_clouds = np.exp((1 - hour.clearness) * 0.5 * self._dice.rng.standard_normal(sun.shape))
        clearness = np.minimum(hour.clearness * passing_clouds, 1)
        # The sun stands higher on longer days.
        kw: Floats = -self._kw * sun**1.5 * clearness * hour.daylight_hours / 16
        return kw


def _bell(clock: Floats, centre: Floats, width: Floats) -> Floats:
    """Return a bell curve over the time of day, which is 1 at its centre and goes on past midnight."""
    hours_from_centre = (clock - centre + DAY // 2) % DAY - DAY // 2
    bell: Floats = np.exp(-0.5 * (hours_from_centre / width) ** 2)
    return bell


def _rounded(hours: Floats, steps_an_hour: int) -> Floats:
    return (hours * steps_an_hour).round() / steps_an_hour
