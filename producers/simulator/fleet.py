"""A seeded synthetic fleet: homes, workplaces and feeders under one sky."""

from collections.abc import Iterator

import numpy as np

from metercast.producers.simulator.dice import Dice
from metercast.producers.simulator.loads import Activity, Appliance, Climate, Load, Solar, Timer
from metercast.producers.simulator.sky import Hour, sky
from metercast.stream.arrays import Floats, Records
from metercast.stream.calendar import DAY, HOUR, Calendar
from metercast.stream.readings import Readings, reading_rows

BATCH_READINGS = 65_536


def simulate(
    meters: int, days: int, first_start: int, interval_s: int, seed: int, calendar: Calendar
) -> Iterator[Readings]:
    """Yield readings in time order. The ids start with `sim-`, so that nobody takes them for real meters."""
    rng = np.random.default_rng(seed)
    meter_ids = [f"sim-{number:06d}" for number in range(1, meters + 1)]
    dice = Dice(rng, meters)
    homes = np.maximum(dice.log_uniform(2, 3000, share=0.3), 1).round()  # Most meters have a single home behind them.
    loads = _draw_loads(dice, homes)

    hours = calendar.first_hour_from(first_start) + np.arange(days * DAY)
    weather = sky(rng, calendar.local(hours).tolist(), readings_per_hour=HOUR // interval_s)
    batch = []
    for start, hour in zip(calendar.start_of(hours), weather, strict=True):
        kw_per_home = np.sum([load.power(hour) for load in loads], 0)
        kwh = homes * kw_per_home * interval_s / HOUR
        batch.append(_to_rows(kwh, start, interval_s, hour))
        if len(batch) * kwh.size >= BATCH_READINGS:
            yield Readings(meter_ids, np.concatenate(batch))
            batch = []
    if batch:
        yield Readings(meter_ids, np.concatenate(batch))


def _draw_loads(dice: Dice, homes: Floats) -> list[Load]:
    """Equip the meters. The more homes a meter has, the less a single device shows in their mean."""
    is_single = homes == 1
    activity = Activity(dice, homes, is_workplace=dice.chance(np.where(is_single, 0.05, 0.5)))
    climate = Climate(dice, homes)
    solar = Solar(dice, kw=dice.uniform(1, 8, share=0.25) / homes**0.3)
    timers = [Timer(dice, kw=dice.log_uniform(1, 9, share) / homes**0.4) for share in (0.45, 0.25, 0.1)]
    oven = Appliance(
        dice,
        kw=dice.uniform(1, 3) / homes**0.7,
        run_hours=dice.log_uniform(0.15, 1),
        starts_a_day=dice.uniform(0.5, 3),
    )
    dryer = Appliance(
        dice,
        kw=dice.uniform(1, 3, share=0.7) / homes**0.7,
        run_hours=dice.log_uniform(0.5, 2),
        starts_a_day=dice.uniform(0.2, 1),
    )
    car = Appliance(
        dice,
        kw=np.where(is_single, dice.uniform(3, 11, share=0.15), 0),
        run_hours=dice.log_uniform(1.5, 5),
        starts_a_day=dice.uniform(0.2, 1),
    )
    return [activity, climate, solar, *timers, oven, dryer, car]


def _to_rows(kwh: Floats, start: int, interval_s: int, hour: Hour) -> Records:
    """Turn one hour's (readings, meters) energies into rows."""
    readings, meters = kwh.shape
    return reading_rows(
        kwh.size,
        start=np.repeat(start + interval_s * np.arange(readings), meters),
        meter=np.tile(np.arange(meters), readings),
        value=kwh.round(4).ravel(),
        interval_s=interval_s,
        temperature_c=round(hour.temperature_c, 1),
        humidity_pct=round(hour.humidity_pct),
    )
