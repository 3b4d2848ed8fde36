"""A large fleet of 15-minute meters with full history: a thousand simulated ones, copied under many ids."""

import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np

from metercast.consumers.admin.exporting import MANIFEST
from metercast.models.folder import load_model
from metercast.producers.simulator.fleet import simulate
from metercast.stream.arrays import Records
from metercast.stream.calendar import DAY, HOUR, Calendar
from metercast.stream.engine import Engine
from metercast.stream.ingest.apply import Ingest
from metercast.stream.meters.expiry import note_seen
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
INTERVAL_S = 900
SEED = 7
DAY_S = DAY * HOUR
START = 1_767_571_200  # 5 January 2026
NOW = START + HISTORY_DAYS * DAY_S


class _Originals(NamedTuple):
    store: MeterStore  # at the end of the history
    later_rows: Records  # (quarter-hours, ORIGINALS)


def meter_ids(count: int) -> list[str]:
    return [f"sim-{number:08d}" for number in range(count)]


@cache
def _originals() -> _Originals:
    batches = list(simulate(ORIGINALS, HISTORY_DAYS + LATER_DAYS, START, INTERVAL_S, SEED, Calendar()))
    rows = np.concatenate([batch.rows for batch in batches])
    store = MeterStore()
    # No forecast of the history is wanted, so publishing starts well after it.
    engine = Engine(Site(EngineSettings()), load_model("hybrid").model, publish_from=NOW + 6 * DAY_S)
    engine.step([(store, Readings(batches[0].meter_ids, rows[rows["start"] < NOW]))])
    note_seen(store, store.used_rows, time.time())  # A worker would expire them otherwise.
    return _Originals(store, later_rows=rows[rows["start"] >= NOW].reshape(-1, ORIGINALS))


def history(count: int) -> Iterator[Parcel]:
    """Yield the state of this many meters at the end of the history."""
    ids = meter_ids(count)
    for first in range(0, count, ORIGINALS):
        (parcel,) = parcels(_originals().store, np.arange(min(ORIGINALS, count - first)))
        parcel.ids = ids[first : first + ORIGINALS]
        yield parcel


def write_export(count: int, path: Path) -> None:
    """Write that state as a file for `metercast state import`."""
    with ZipFile(path, "w") as export:
        export.writestr(MANIFEST, encode(Manifest(FORMAT, "", EngineSettings().state_settings, [], None)))
        for number, parcel in enumerate(history(count)):
            export.writestr(f"0/{number}", encode(parcel))


def readings(count: int, quarters: range) -> Iterator[Readings]:
    """Yield a batch for each of these quarter-hours, which are counted from the end of the history."""
    ids = meter_ids(count)
    for quarter in quarters:
        rows = np.resize(_originals().later_rows[quarter], count)
        rows["meter"] = np.arange(count)
        rows["temperature_c"] = np.nan
        rows["humidity_pct"] = np.nan
        yield Readings(ids, rows)


def windows(count: int) -> Windows:
    """Return this many windows at the end of the history."""
    store = _originals().store
    rows = np.arange(count) % ORIGINALS
    return Ingest(Site(EngineSettings())).windows_at(store, rows, store.meters["coverage"]["origin"][rows].astype(int))
