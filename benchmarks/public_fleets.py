"""The public fleets, from a folder with a Parquet file for each and `fleets.json`."""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metercast.consumers.files.recording import read_files
from metercast.consumers.settings import FileSettings
from metercast.stream.readings import Readings


class PublicFleet(NamedTuple):
    name: str
    timezone: str
    scored_from: int  # The shipped model was trained on the earlier hours.
    readings: Readings


def public_fleets(folder: Path) -> Iterator[PublicFleet]:
    for name, facts in json.loads((folder / "fleets.json").read_text()).items():
        with read_files([folder / f"{name}.parquet"], FileSettings(), as_net_energy=True) as recording:
            rows = np.concatenate([batch.rows for batch in recording])
            readings = Readings(list(recording.meter_ids), rows)
        scored_from = int(datetime.fromisoformat(facts["split"]).timestamp())
        yield PublicFleet(name, facts["timezone"], scored_from, readings)
