"""Daily forecasts: the hours of the next whole local day, added up. Quantiles do not add, so a day has none."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from metercast.stream.arrays import Flags, Floats, Ints
from metercast.stream.calendar import DAY, Calendar
from metercast.stream.forecasting.hourly import STAMP, decimals, provenance
from metercast.stream.settings import MAX_HORIZON
from metercast.stream.site import Site
from metercast.stream.windows import Windows

DAILY = pa.schema(
    {
        "meter_id": pa.string(),
        "day_start": STAMP,
        "hours": pa.int32(),
        "horizon": pa.int32(),
        "kwh": pa.float64(),
        "model": pa.string(),
        "basis": pa.string(),
    }
)


def next_day(windows: Windows, site: Site) -> Flags:
    """Flag those of each window's MAX_HORIZON hours ahead that make up the day after its origin's."""
    days = site.local(windows.calendar[:, None], windows.origin[:, None] + np.arange(MAX_HORIZON + 1)) // DAY
    in_day: Flags = days[:, 1:] == days[:, :1] + 1
    return in_day


def daily_table(
    meter_ids: Sequence[str], origins: Ints, in_day: Flags, kwh: Floats, basis: Ints, model: str, calendar: Calendar
) -> pa.Table:
    """Return a DAILY row for each window, from the kWh of its hours ahead."""
    horizon = in_day.argmax(axis=1) + 1  # of the day's first hour
    totals = decimals(kwh.sum(axis=1, dtype=float, where=in_day))
    columns = [meter_ids, calendar.start_of(origins + horizon), in_day.sum(axis=1), horizon, totals]
    return pa.table([*columns, *provenance(basis, model)], schema=DAILY)
