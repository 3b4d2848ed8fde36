"""What default cleaning does to real readings, and to faults and steps put among them.

usage: python -m benchmarks.cleaning DATA [FLEET...]    DATA holds the public fleets; exits 1 if a target is missed
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.public_fleets import public_fleets
from metercast.stream.arrays import Floats, Records
from metercast.stream.calendar import DAY, HOUR, WEEK
from metercast.stream.ingest.apply import Ingest, Receipt
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import REJECTIONS, Readings
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Site

FAULT_SHARE = 0.002
STEP_FACTOR = 100  # A step is this many times a meter's largest hour.
MIN_STEP_KWH = 10
HOURS_TO_ACCEPT_STEP = 3

# These are the targets.
MAX_REPLACED_SHARE = 0.0005
MAX_ENERGY_CHANGE = 0.001
MIN_SUCCESS_SHARE = 0.99  # of faults that are caught, and of steps that are accepted


class Cleaned(NamedTuple):
    hours: pd.DataFrame  # by meter and hour, as they were when they closed: `kwh`, and `actual` if that is no estimate
    replaced: int  # readings that were replaced or refused


def clean(readings: Readings) -> Cleaned:
    receipt = Receipt()
    parts = []
    for windows in Ingest(Site(EngineSettings())).windows(MeterStore(), readings, receipt):
        columns = {"meter": windows.row, "hour": windows.origin, "kwh": windows.load[:, -1]}
        parts.append(pd.DataFrame(columns).assign(actual=windows.last_actual))
    refused = np.isin(receipt.outcomes, list(REJECTIONS)).sum()
    return Cleaned(pd.concat(parts).set_index(["meter", "hour"]), receipt.outliers + refused)


def whole_hours(rows: Records) -> pd.Series:
    """Return the energy, by meter and hour, of the hours that lack no reading."""
    table = pd.DataFrame(
        {
            "meter": rows["meter"],
            "hour": rows["start"] // HOUR,
            "kwh": rows["value"],
            "seconds": rows["interval_s"].astype(int),
        }
    )
    sums = table.dropna().groupby(["meter", "hour"]).sum()
    return sums["kwh"][sums["seconds"] == HOUR]


def harm_to_real_readings(readings: Readings, real_hours: pd.Series) -> dict[str, float]:
    cleaned = clean(readings)
    energy_change = (cleaned.hours["kwh"] - real_hours).sum()
    return {
        "replaced": cleaned.replaced / np.isfinite(readings.rows["value"]).sum(),
        "energy": abs(energy_change) / real_hours.abs().sum(),
    }


def usual_peaks(readings: Readings) -> Floats:
    """Return, for each reading, the median of its meter's daily largest readings. NaN stands for a meter of zeros."""
    rows = readings.rows
    days = rows["start"] // (DAY * HOUR)
    daily_peaks = pd.Series(np.abs(rows["value"])).groupby([rows["meter"], days]).max()
    by_meter = daily_peaks[daily_peaks > 0].groupby(level=0).median()
    return by_meter.reindex(rows["meter"]).to_numpy()


def faults_caught(readings: Readings, rng: np.random.Generator) -> dict[str, float]:
    """Put each kind of fault in place of random readings, and return the share that does not show in its hour."""
    peaks = usual_peaks(readings)
    faults = {
        "1,000 times the peak": 1000 * peaks,
        "65535": np.full_like(peaks, 65535),
        "-9999": np.full_like(peaks, -9999),
    }
    caught = {}
    for name, values in faults.items():
        is_faulty = (rng.random(len(peaks)) < FAULT_SHARE) & np.isfinite(peaks)
        rows = readings.rows.copy()
        rows["value"][is_faulty] = values[is_faulty]
        hours = clean(Readings(readings.meter_ids, rows)).hours
        faulty_hours = list(zip(rows["meter"][is_faulty], rows["start"][is_faulty] // HOUR, strict=True))
        shows = hours["kwh"].reindex(faulty_hours).abs().to_numpy() > np.abs(values[is_faulty]) / 2
        caught[name] = 1 - shows.mean()
    return caught


def steps_accepted(readings: Readings, real_hours: pd.Series, rng: np.random.Generator) -> float:
    """Add a large steady load to each meter from a random hour on, and return the share that counts as real in time."""
    meters = range(len(readings.meter_ids))
    rows = readings.rows.copy()
    step_hour = rows["start"].min() // HOUR + rng.integers(2 * WEEK, 4 * WEEK, len(meters))
    largest_hour = real_hours.abs().groupby(level="meter").max().reindex(meters).fillna(0).to_numpy()
    step_kwh = np.maximum(STEP_FACTOR * largest_hour, MIN_STEP_KWH)
    is_after_step = rows["start"] // HOUR >= step_hour[rows["meter"]]
    rows["value"] += np.where(is_after_step, step_kwh[rows["meter"]] * rows["interval_s"] / HOUR, 0)
    hours = clean(Readings(readings.meter_ids, rows)).hours

    accepted = []
    for meter in meters:
        first_hours = [(meter, step_hour[meter] + later) for later in range(HOURS_TO_ACCEPT_STEP)]
        if all(hour in real_hours.index for hour in first_hours):
            accepted.append(hours["actual"].get(first_hours[-1], np.nan) > step_kwh[meter] / 2)
    return float(np.mean(accepted))


def measure(readings: Readings) -> dict[str, float]:
    rng = np.random.default_rng(0)
    real_hours = whole_hours(readings.rows)
    return {
        **harm_to_real_readings(readings, real_hours),
        **faults_caught(readings, rng),
        "steps accepted": steps_accepted(readings, real_hours, rng),
    }


def main(data: Path, names: list[str]) -> int:
    fleets = (fleet for fleet in public_fleets(data / "fleets") if not names or fleet.name in names)
    table = pd.DataFrame({fleet.name: measure(fleet.readings) for fleet in fleets}).T
    print(table.to_string(float_format="{:.4%}".format))
    is_gentle = (table["replaced"] <= MAX_REPLACED_SHARE).all() and (table["energy"] <= MAX_ENERGY_CHANGE).all()
    is_effective = (table.drop(columns=["replaced", "energy"]) >= MIN_SUCCESS_SHARE).all(axis=None)
    return 0 if is_gentle and is_effective else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
