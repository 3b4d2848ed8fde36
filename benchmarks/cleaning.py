"""What default cleaning does to real readings, and to faults and steps put among them.

usage: python -m benchmarks.cleaning DATA    the folder with the public fleets; exits 1 if a target is missed
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from metercast.consumers.files.recording import read_files
from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Records
from metercast.stream.calendar import DAY, HOUR, WEEK
from metercast.stream.ingest.apply import Ingest, Receipt
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import REJECTIONS, Readings
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Site

FAULT_SHARE = 0.002
SETTLED_HOURS = 4


def cleaned(meter_ids: list[str], rows: Records) -> tuple[pd.DataFrame, int]:
    """Each meter's hours when they closed, and once settled; and how many readings were replaced or refused."""
    receipt = Receipt()
    store = MeterStore()
    parts = []
    for windows in Ingest(Site(EngineSettings())).windows(store, Readings(meter_ids, rows), receipt):
        index = {"meter": windows.row, "hour": windows.origin}
        parts.append(pd.DataFrame(index | {"kwh": windows.load[:, -1], "actual": windows.last_actual}))
    return pd.concat(parts).set_index(["meter", "hour"]), receipt.outliers + np.isin(
        receipt.outcomes, list(REJECTIONS)
    ).sum()


def hourly(rows: Records) -> pd.Series:
    """Whole hours only."""
    table = pd.DataFrame({name: rows[name] for name in ("meter", "value", "interval_s")}).assign(
        hour=rows["start"] // HOUR
    )
    sums = table.dropna().astype({"interval_s": int}).groupby(["meter", "hour"]).sum()
    return sums["value"][sums["interval_s"] == HOUR]


def measure(meter_ids: list[str], rows: Records) -> dict[str, float]:
    rng = np.random.default_rng(0)
    real = hourly(rows)
    hours, replaced = cleaned(meter_ids, rows)
    change = (hours["kwh"] - real).dropna()
    figures = {"replaced": replaced / np.isfinite(rows["value"]).sum(), "energy": abs(change.sum()) / real.abs().sum()}

    daily = pd.Series(np.abs(rows["value"])).groupby([rows["meter"], rows["start"] // (DAY * HOUR)]).max()
    peaks = daily[daily > 0].groupby(level=0).median().reindex(range(len(meter_ids))).to_numpy()[rows["meter"]]
    for name, values in {
        "1,000 times the peak": 1000 * peaks,
        "65535": 65535 + 0 * peaks,
        "-9999": -9999 + 0 * peaks,
    }.items():
        faulty = rows.copy()
        hit = (rng.random(len(rows)) < FAULT_SHARE) & np.isfinite(peaks)
        faulty["value"][hit] = values[hit]
        seen = cleaned(meter_ids, faulty)[0]["kwh"].reindex(
            zip(rows["meter"][hit], rows["start"][hit] // HOUR, strict=True)
        )
        figures[name] = 1 - (seen.abs().to_numpy() > np.abs(values[hit]) / 2).mean()

    # From a random hour on, each meter has a steady extra load of 100 times its largest hour.
    stepped = rows.copy()
    origin = rng.integers(2 * WEEK, 4 * WEEK, len(meter_ids)) + rows["start"].min() // HOUR
    extra = np.maximum(100 * real.abs().groupby(level=0).max().reindex(range(len(meter_ids))).fillna(0).to_numpy(), 10)
    stepped["value"] += (
        (rows["start"] // HOUR >= origin[rows["meter"]]) * extra[rows["meter"]] * rows["interval_s"] / HOUR
    )
    whole = [meter for meter, hour in enumerate(origin) if all((meter, hour + n) in real.index for n in range(3))]
    third = cleaned(meter_ids, stepped)[0]["actual"].reindex([(meter, origin[meter] + 2) for meter in whole])
    return figures | {"steps accepted": (third.to_numpy() > extra[whole] / 2).mean()}


def main(data: Path) -> int:
    figures = {}
    for name in json.loads((data / "fleets/fleets.json").read_text()):
        with read_files([data / f"fleets/{name}.parquet"], FileSettings()) as recording:
            figures[name] = measure(list(recording.meter_ids), np.concatenate([batch.rows for batch in recording]))
    table = pd.DataFrame(figures).T
    print(table.to_string(float_format="{:.4%}".format))
    is_gentle = (table.pop("replaced") <= 0.0005).all() and (table.pop("energy") <= 0.001).all()
    return int(not (is_gentle and (table >= 0.99).all(axis=None)))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
