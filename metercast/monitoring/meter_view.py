"""One meter's last days and its forecast band, as the coordinates of a chart."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY
from metercast.stream.engine import Engine
from metercast.stream.meters.layout import OUTPUTS, Q10, Q50, Q90
from metercast.stream.meters.store import MeterStore
from metercast.stream.state.transfer import parcels, unpacked

PAST_HOURS = 3 * DAY
WIDTH = 900
HEIGHT = 220


class MeterView(NamedTuple):
    actual: list[str]  # a polyline's points for each stretch of known hours
    band: str
    median: str
    days: list[tuple[float, str]]  # where each starts, and its name
    lowest: float
    highest: float
    last_hour: str
    last_kwh: float
    next_hour: dict[str, float]
    basis: str


def meter_view(engine: Engine, stores: Iterable[MeterStore], meter_id: str) -> MeterView | None:
    """On a copy, since the worker goes on meanwhile. None for a meter that is not here, or has no whole hour."""
    copy = next(
        (unpacked(parcels(store, np.array([row]))) for store in stores if (row := store.row(meter_id)) >= 0), None
    )
    if copy is None or not (outlook := engine.outlook(copy, DAY)):
        return None
    windows, forecasts, basis = outlook
    load = windows.load[0, -PAST_HOURS:]
    origin = int(windows.origin[0])
    lowest = min(np.nanmin(load), forecasts[:, Q10].min(), 0)
    highest = max(np.nanmax(load), forecasts[:, Q90].max())
    xs = np.linspace(0, WIDTH, PAST_HOURS + DAY)

    def points(places: Floats, kwh: Floats) -> str:
        ys = HEIGHT * (highest - kwh) / (highest - lowest or 1)
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(places, ys, strict=True))

    starts = engine.calendar.start_of(origin + 1 + np.arange(-PAST_HOURS, DAY)).tolist()
    times = [datetime.fromtimestamp(start, engine.calendar.zone) for start in starts]
    ahead = xs[PAST_HOURS:]
    stretches = [
        list(hours) for is_gap, hours in groupby(range(PAST_HOURS), lambda hour: np.isnan(load[hour])) if not is_gap
    ]
    return MeterView(
        actual=[points(xs[hours], load[hours]) for hours in stretches],
        band=f"{points(ahead, forecasts[:, Q90])} {points(ahead[::-1], forecasts[::-1, Q10])}",
        median=points(ahead, forecasts[:, Q50]),
        days=[(round(x, 1), f"{time:%a %d %b}") for x, time in zip(xs.tolist(), times, strict=True) if time.hour == 0],
        lowest=float(lowest),
        highest=float(highest),
        last_hour=f"{times[PAST_HOURS - 1]:%Y-%m-%d %H:%M %Z}",
        last_kwh=float(load[-1]),
        next_hour=dict(zip(OUTPUTS, forecasts[0].tolist(), strict=True)),
        basis=basis.name.lower(),
    )
