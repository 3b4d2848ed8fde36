"""How often the drift signal rises on the public fleets as they are, and how soon after a lasting change.

usage: python -m benchmarks.drift DATA
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from metercast.consumers.files.recording import read_files
from metercast.consumers.settings import FileSettings
from metercast.models.folder import load_model
from metercast.models.online.drift import Drift
from metercast.stream.arrays import Records
from metercast.stream.calendar import DAY, HOUR, WEEK
from metercast.stream.engine import Engine, Scores
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Site


def doubled(rows: Records, start: int) -> None:
    rows["value"][rows["start"] >= start] *= 2


def tripled_in_half(rows: Records, start: int) -> None:
    rows["value"][(rows["start"] >= start) & (rows["meter"] % 2 == 0)] *= 3


def erratic(rows: Records, start: int) -> None:
    """Each hour is multiplied by a random factor from 0 to 2."""
    later = rows[rows["start"] >= start]
    factors = np.random.default_rng(0).uniform(
        0, 2, (rows["meter"].max() + 1, later["start"].max() // HOUR - start // HOUR + 1)
    )
    rows["value"][rows["start"] >= start] *= factors[later["meter"], later["start"] // HOUR - start // HOUR]


CHANGES = (doubled, tripled_in_half, erratic)


def scores_of(readings: Readings, site: Site) -> list[Scores]:
    return Engine(site, load_model("hybrid").model).step([(MeterStore(), readings)]).scores


def signals(scores: list[Scores], site: Site) -> list[int]:
    """The hours after which it rose."""
    drift = Drift()
    hours = np.concatenate([part.hour for part in scores])
    for part in scores:
        drift.add(part)
    return [hour for hour in range(hours.min(), hours.max() + 1) if drift.judge(hour + 1, site.calendar.standard_shift)]


def main(data: Path) -> None:
    figures = {}
    for name, fleet in json.loads((data / "fleets/fleets.json").read_text()).items():
        with read_files([data / f"fleets/{name}.parquet"], FileSettings()) as recording:
            meter_ids = recording.meter_ids
            rows = np.concatenate([batch.rows for batch in recording])
        site = Site(EngineSettings(timezone=fleet["timezone"]))
        months = np.ptp(rows["start"]) / (30 * DAY * HOUR)
        figures[name] = {"signals a month": len(signals(scores_of(Readings(meter_ids, rows), site), site)) / months}
        start = int(pd.Timestamp(fleet["split"]).timestamp()) + 2 * DAY * HOUR
        for change in CHANGES:
            change(
                span := rows[(rows["start"] >= start - 5 * WEEK * HOUR) & (rows["start"] < start + 4 * DAY * HOUR)],
                start,
            )
            raised = [hour + 1 - start // HOUR for hour in signals(scores_of(Readings(meter_ids, span), site), site)]
            figures[name][f"hours to see {change.__name__}"] = min(
                (hours for hours in raised if hours > 0), default=np.inf
            )
    print(pd.DataFrame(figures).to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
