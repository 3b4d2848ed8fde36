"""The time and the weather that all simulated meters share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from metercast.producers.simulator.dice import Dice
from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY, THURSDAY

DAYS_A_YEAR = 365.25
WARMEST_HOUR = 15
WEATHER_MEMORY = np.array([0.99, 0.93, 0.97])  # from hour to hour: of warmth, cloud and damp


class Hour(NamedTuple):
    """All that the loads know about one hour. Moments within it are counted in hours from its start."""

    clock: int  # the hour of the day
    weekday: int  # 0 for Monday
    edges: Floats  # (readings + 1, 1) from 0 to 1: where the hour's readings begin and end
    temperature_c: float
    humidity_pct: float
    daylight_hours: float
    clearness: float  # from 0.1 under thick cloud to 1

    @property
    def middles(self) -> Floats:
        """The moment in the middle of each reading, (readings, 1)."""
        return (self.edges[1:] + self.edges[:-1]) / 2

    def share_between(self, begin: Floats, end: Floats) -> Floats:
        """Return (readings, meters): how much of each reading lies between each meter's two moments."""
        readings = len(self.edges) - 1
        edges_within = np.clip(self.edges, begin, np.maximum(begin, end))
        return np.diff(edges_within, axis=0) * readings


def sky(rng: np.random.Generator, local_hours: list[int], readings_per_hour: int) -> Iterator[Hour]:
    """Yield each of these hours with the weather of a random climate in the northern hemisphere."""
    mean_temperature_c = rng.uniform(4, 22)
    edges = np.linspace(0, 1, readings_per_hour + 1)[:, None]
    weather_noise = Dice(rng, len(WEATHER_MEMORY)).wandering(WEATHER_MEMORY)
    for hour in local_hours:
        warmth, cloud, damp = next(weather_noise)
        summer = -np.cos(2 * np.pi * hour / DAY / DAYS_A_YEAR)  # -1 in January, and 1 in July
        afternoon = np.cos(2 * np.pi * (hour - WARMEST_HOUR) / DAY)
        yield Hour(
            clock=hour % DAY,
            weekday=(hour // DAY + THURSDAY) % 7,
            edges=edges,
            temperature_c=mean_temperature_c + 9 * summer + 4 * afternoon + 3 * warmth,
            humidity_pct=min(max(65 - 15 * afternoon + 12 * damp, 10), 100),
            daylight_hours=12 + 3.5 * summer,
            clearness=min(max(0.9 - 0.4 * cloud, 0.1), 1),
        )
