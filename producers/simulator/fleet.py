"""A seeded synthetic fleet: homes, workplaces and feeders under one sky."""

from collections.abc import Iterator

import numpy as np

from metercast.producers.simulator.loads import Activity, Appliance, Climate, Dice, Load, Solar, Timer, sky
from metercast.stream.calendar import DAY, HOUR, Calendar
from metercast.stream.readings import Readings, reading_rows

BATCH_READINGS = 1 << 16


def simulate(
    meters: int, days: int, first_start: int, interval_s: int, seed: int, calendar: Calendar
) -> Iterator[Readings]:
    """Readings in time order. The ids start with `sim-`, so that nobody takes them for real meters."""
    rng = np.random.default_rng(seed)
    meter_ids = [f"sim-{number:06d}" for number in range(1, meters + 1)]
    dice = Dice(rng, meters)
    homes = np.maximum(dice.around(2, 3000, 0.3), 1).round()  # a meter's size: how many loads average out behind it
    alone = homes == 1
    loads: list[Load] = [
        Activity(dice, homes, is_workplace=dice.between(0, 1) < np.where(alone, 0.05, 0.5)),
        Climate(dice, homes),
        Solar(dice, dice.between(1, 8, 0.25) / homes**0.3),
        *(Timer(dice, dice.around(1, 9, share) / homes**0.4) for share in (0.45, 0.25, 0.1)),
        Appliance(dice, dice.between(1, 3) / homes**0.7, dice.around(0.15, 1), dice.between(0.5, 3)),
        Appliance(dice, dice.between(1, 3, 0.7) / homes**0.7, dice.around(0.5, 2), dice.between(0.2, 1)),
        Appliance(dice, dice.between(3, 11, 0.15) * alone, dice.around(1.5, 5), dice.between(0.2, 1)),
    ]
    offsets = np.arange(0, HOUR, interval_s)
    hours = calendar.first_hour_from(first_start) + np.arange(days * DAY)
    waiting = []
    for start, hour in zip(
        calendar.start_of(hours), sky(rng, calendar.local(hours).tolist(), len(offsets)), strict=True
    ):
        kwh = homes * np.sum([load.power(hour) for load in loads], 0) * interval_s / HOUR
        waiting.append(
            reading_rows(
                kwh.size,
                start=np.repeat(start + offsets, meters),
                meter=np.tile(np.arange(meters), len(offsets)),
                value=kwh.round(4).ravel(),
                interval_s=interval_s,
                temperature_c=round(hour.temperature_c, 1),
                humidity_pct=round(hour.humidity_pct),
            )
        )
        if len(waiting) * kwh.size >= BATCH_READINGS:
            yield Readings(meter_ids, np.concatenate(waiting))
            waiting = []
    if waiting:
        yield Readings(meter_ids, np.concatenate(waiting))
