"""The shipped model further ahead, and with little history, on the public fleets' scored hours.

usage: python -m benchmarks.accuracy FLEETS_DIR [--model hybrid]
"""

import argparse
import json
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from metercast.consumers.files.recording import read_files
from metercast.consumers.settings import FileSettings
from metercast.models.evaluation.backtest import backtest
from metercast.models.evaluation.delivery import Delivery
from metercast.models.folder import load_model
from metercast.stream.readings import Readings
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Site

HORIZONS = (4, 24)
HISTORIES = (1, 6, 24, 72)
STRETCHES = 4000


def further_ahead(readings: Readings, run) -> dict[str, float]:
    scores = run(readings, max(HORIZONS)).by("horizon")
    row = {}
    for horizon in HORIZONS:
        row[f"{horizon} h ahead"] = scores.loc[("model", horizon), "scaled_mae"]
        row[f"{horizon} h week_median"] = scores.loc[("week_median", horizon), "scaled_mae"]
        row[f"{horizon} h coverage"] = scores.loc[("model", horizon), "coverage"]
    return row


def with_little_history(readings: Readings, run, split: int) -> dict[str, float]:
    """Random scored hours, each as a new meter that has only the hours before it. Errors are over `last_hour`'s."""
    points = run(readings, 1).freshest("model").query("scale > 0").sample(STRETCHES, random_state=0)
    rows = readings.rows[readings.rows["start"] >= split - max(HISTORIES) * 3600]
    by_meter = {meter_id: rows[rows["meter"] == code] for code, meter_id in enumerate(readings.meter_ids)}
    ids = [str(number) for number in range(STRETCHES)]
    row = {}
    for history in HISTORIES:
        stretches = []
        for number, (meter_id, hour) in enumerate(zip(points["meter_id"], points["hour"], strict=True)):
            hours = by_meter[meter_id]["start"] // 3600
            stretches.append(by_meter[meter_id][(hour - history <= hours) & (hours <= hour)])
            stretches[-1]["meter"] = number
        result = run(Readings(ids, np.concatenate(stretches)), 1).freshest("model")
        scored = result.drop(columns="scale").merge(points[["hour", "scale"]].assign(meter_id=ids))
        model, last_hour = (
            ((scored[name] - scored["actual"]).abs() / scored["scale"]).mean() for name in ("q50", "last_hour")
        )
        row[f"{history} h history"] = model / last_hour
    return row


def measure(path: Path, fleet: dict[str, str], model) -> dict[str, float]:
    split = int(datetime.fromisoformat(fleet["split"]).timestamp())
    with read_files([path], FileSettings()) as recording:
        readings = Readings(recording.meter_ids, np.concatenate([batch.rows for batch in recording]))

    def run(batch: Readings, horizon: int):
        settings = EngineSettings(timezone=fleet["timezone"], horizon=horizon)
        return backtest([batch], Site(settings), {"model": model}, [], split, Delivery())

    return further_ahead(readings, run) | with_little_history(readings, run, split)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fleets", type=Path)
    parser.add_argument("--model", default="hybrid")
    arguments = parser.parse_args()
    model = load_model(arguments.model).on(torch.device("cpu"))
    fleets = json.loads((arguments.fleets / "fleets.json").read_text())
    table = {name: measure(arguments.fleets / f"{name}.parquet", fleet, model) for name, fleet in fleets.items()}
    print(pd.DataFrame(table).round(3).to_string())


if __name__ == "__main__":
    main()
