"""A large fleet of 15-minute meters with full history: a thousand simulated ones, copied under many ids."""

import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from metercast.consumers.admin.exporting import MANIFEST
from metercast.models.folder import load_model
from metercast.producers.simulator.fleet import simulate
from metercast.stream.calendar import Calendar
from metercast.stream.engine import Engine
from metercast.stream.ingest.apply import Ingest
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Site
from metercast.stream.state.records import FORMAT, encode
from metercast.stream.state.transfer import Manifest, Parcel, parcels
from metercast.stream.windows import Windows

ORIGINALS = 1000
HISTORY_DAYS = 22
LATER_DAYS = 2
START = 1_767_571_200
NOW = START + HISTORY_DAYS * 86400


def meter_ids(count: int) -> list[str]:
    return [f"sim-{number:08d}" for number in range(count)]


@cache
def _originals() -> tuple[MeterStore, np.ndarray]:
    batches = list(simulate(ORIGINALS, HISTORY_DAYS + LATER_DAYS, START, 900, 7, Calendar()))
    rows = np.concatenate([batch.rows for batch in batches])
    store = MeterStore()
    engine = Engine(Site(EngineSettings()), load_model("hybrid").model, publish_from=NOW + 6 * 86400)
    engine.step([(store, Readings(batches[0].meter_ids, rows[rows["start"] < NOW]))])
    store.meters["seen_day"][store.used_rows] = time.time() // 86400  # A worker would expire them otherwise.
    return store, rows[rows["start"] >= NOW].reshape(-1, ORIGINALS)


def history(count: int) -> Iterator[Parcel]:
    ids = meter_ids(count)
    for first in range(0, count, ORIGINALS):
        (parcel,) = parcels(_originals()[0], np.arange(min(ORIGINALS, count - first)))
        parcel.ids = ids[first : first + ORIGINALS]
        yield parcel


def write_export(count: int, path: Path) -> None:
    with ZipFile(path, "w") as export:
        export.writestr(MANIFEST, encode(Manifest(FORMAT, "", EngineSettings().state_meaning, [], None)))
        for number, parcel in enumerate(history(count)):
            export.writestr(f"0/{number}", encode(parcel))


def readings(count: int, quarters: range) -> Iterator[Readings]:
    """A batch for each quarter-hour after the history."""
    ids = meter_ids(count)
    for quarter in quarters:
        rows = np.resize(_originals()[1][quarter], count)
        rows["meter"] = np.arange(count)
        rows["temperature_c"] = np.nan
        rows["humidity_pct"] = np.nan
        yield Readings(ids, rows)


def windows(count: int) -> Windows:
    """At the end of the history."""
    return Ingest(Site(EngineSettings())).current_windows(_originals()[0], np.arange(count) % ORIGINALS)
