"""How often the drift signal rises on the public fleets as they are, and how soon after a lasting change.

usage: python -m benchmarks.drift DATA
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.public_fleets import PublicFleet, public_fleets
from metercast.models.folder import load_model
from metercast.models.online.drift import Drift
from metercast.stream.arrays import Floats, Records
from metercast.stream.calendar import DAY, HOUR, WEEK
from metercast.stream.engine import Engine
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Site

MONTH_S = 30 * DAY * HOUR
# A change starts two days into a fleet's scored hours. The engine sees five weeks before it, and four days after.
CHANGE_DELAY_S = 2 * DAY * HOUR
BEFORE_CHANGE_S = 5 * WEEK * HOUR
AFTER_CHANGE_S = 4 * DAY * HOUR

Change = Callable[[Records], float | Floats]  # gives the factor for each of the readings that it affects


def doubled(_rows: Records) -> float:
    return 2


def tripled_in_half(rows: Records) -> Floats:
    return np.where(rows["meter"] % 2 == 0, 3.0, 1.0)


def erratic(rows: Records) -> Floats:
    """Draw a factor from 0 to 2 for each meter and hour."""
    hours = rows["start"] // HOUR - rows["start"].min() // HOUR
    factors = np.random.default_rng(0).uniform(0, 2, (rows["meter"].max() + 1, hours.max() + 1))
    return factors[rows["meter"], hours]


def signal_hours(readings: Readings, timezone: str) -> list[int]:
    """Return the hours after which the drift signal rose."""
    site = Site(EngineSettings(timezone=timezone))
    step = Engine(site, load_model("hybrid").model).step([(MeterStore(), readings)])
    drift = Drift()
    for scores in step.scores:
        drift.add(scores)
    scored_hours = np.concatenate([scores.hour for scores in step.scores])
    hours = range(scored_hours.min(), scored_hours.max() + 1)
    return [hour for hour in hours if drift.judge(hour + 1, site.calendar.standard_shift)]


def signals_a_month(fleet: PublicFleet) -> float:
    months = np.ptp(fleet.readings.rows["start"]) / MONTH_S
    return len(signal_hours(fleet.readings, fleet.timezone)) / months


def hours_to_see(change: Change, fleet: PublicFleet) -> float:
    """Return the hours from the start of a change to the first signal, or infinity if none comes."""
    start = fleet.scored_from + CHANGE_DELAY_S
    rows = fleet.readings.rows
    rows = rows[(rows["start"] >= start - BEFORE_CHANGE_S) & (rows["start"] < start + AFTER_CHANGE_S)]
    is_changed = rows["start"] >= start
    rows["value"][is_changed] *= change(rows[is_changed])
    signals = signal_hours(Readings(fleet.readings.meter_ids, rows), fleet.timezone)
    first_hour = start // HOUR
    return min((hour + 1 - first_hour for hour in signals if hour >= first_hour), default=np.inf)


def main(data: Path) -> None:
    figures = {}
    for fleet in public_fleets(data / "fleets"):
        figures[fleet.name] = {"signals a month": signals_a_month(fleet)}
        for change in (doubled, tripled_in_half, erratic):
            figures[fleet.name][f"hours to see {change.__name__}"] = hours_to_see(change, fleet)
    print(pd.DataFrame(figures).to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
