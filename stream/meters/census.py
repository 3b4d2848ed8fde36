"""How fresh a fleet's meters are, and how many of them have their forecasts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.jit import kernel
from metercast.stream.meters.layout import NEVER, MeterState
from metercast.stream.meters.published import has_forecast
from metercast.stream.meters.slots import has_readings
from metercast.stream.meters.store import MeterStore
from metercast.stream.structs import Array

COUNTED_HOURS = 4  # A census that cannot be renewed, as when the broker is away, stays true for so long.


class Census(NamedTuple):
    meters: int  # including those whose readings are all held or refused
    closed_hour: int  # the median meter's, which no wild stamp moves; NEVER if no meter has readings
    hour: int  # of the wall clock
    counts: Ints  # (COUNTED_HOURS,) of the meters that have a forecast for that hour, and for each later one

    def with_forecast(self, hour: int) -> int:
        """Count the meters that had their forecast for this hour when the census was taken."""
        ahead = hour - self.hour
        return int(self.counts[ahead]) if 0 <= ahead < COUNTED_HOURS else 0


def census(stores: Iterable[MeterStore], hour: int) -> Census:
    """Count every meter of the stores, at this hour of the wall clock."""
    stores = [store for store in stores if len(store)]
    counts = np.zeros(COUNTED_HOURS, np.int64)
    closed_hours = np.empty(sum(len(store.ids) for store in stores), np.int32)
    found = 0
    for store in stores:
        found += _count(store.meters[: len(store.ids)], hour, counts, closed_hours[found:])
    closed_hour = int(np.median(closed_hours[:found])) if found else NEVER
    return Census(sum(map(len, stores)), closed_hour, hour, counts)


@kernel
def _count(meters: Array[MeterState], hour: int, counts: Ints, closed_hours: Ints) -> int:
    """Add to `counts`, write the newest closed hour of each meter that has readings, and return how many have."""
    found = 0
    for meter in meters:
        if has_readings(meter):
            closed_hours[found] = meter.history.closed_hour
            found += 1
        for ahead in range(len(counts)):
            counts[ahead] += has_forecast(meter, hour + ahead)
    return found
