"""How fresh a set of meters is, and how many have their forecast."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from metercast.stream.meters.layout import NEVER_SWEPT
from metercast.stream.meters.store import MeterStore

SAMPLE_METERS = 2000  # of each store, so that a census costs the same at any size


class Census(NamedTuple):
    meters: int
    closed_hour: int  # the median meter's newest whole hour, which no wild stamp moves; 0 without meters
    without_forecast: tuple[float, float]  # the share of meters, for the hour under way and for the coming one


def census(stores: Iterable[MeterStore], hour: int) -> Census:
    stores = [store for store in stores if len(store)]
    step = 1 + max((len(store.ids) for store in stores), default=0) // SAMPLE_METERS
    fields = ("slots_per_hour", "closed", "origin", "reach", "late_hour")
    in_use, closed, origin, reach, late_hour = np.concatenate(
        [
            np.zeros((len(fields), 0), int),
            *([store.meters[name][: len(store.ids) : step] for name in fields] for store in stores),
        ],
        1,
    )
    meters = sum(map(len, stores))
    if not in_use.any():
        return Census(meters, 0, (0, 0))
    covered_until = np.maximum(origin + np.where(reach == NEVER_SWEPT, 0, reach), late_hour)[in_use > 0]
    shares = float((covered_until < hour).mean()), float((covered_until <= hour).mean())
    return Census(meters, int(np.median(closed[in_use > 0])), shares)
