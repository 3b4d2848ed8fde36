from argparse import Namespace
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import NamedTuple

from metercast.cli.console import TERMINAL
from metercast.consumers.files.recording import read_files
from metercast.consumers.settings import FileSettings
from metercast.inputs import parse_time
from metercast.models.devices import choose_device
from metercast.models.folder import FORMAT, Card, save_model
from metercast.models.folder_files import check_destination
from metercast.models.hybrid.model import HybridModel
from metercast.models.hybrid.network import Hybrid, HybridSettings
from metercast.models.seeding import seeded
from metercast.models.training.augment import to_fleet
from metercast.models.training.pretraining import STEPS, Source, pretrain
from metercast.producers.simulator.fleet import simulate
from metercast.settings import Settings
from metercast.stream.calendar import DAY, HOUR, Calendar
from metercast.stream.errors import InputError
from metercast.stream.readings import before


class _DataSet(NamedTuple):
    """A public data set, and its share of the training examples."""

    fleet: str  # Two sets of the same meters are one fleet, and are left out together.
    file: str
    share: float
    timezone: str
    holidays: str
    until: str | None  # Later hours are kept for scoring.


SETS = (
    _DataSet("swiss_homes", "swiss_homes", 24, "Europe/Zurich", "CH-ZH", "2018-12-03T00:00Z"),
    _DataSet("sgsc_homes", "sgsc_homes", 15, "Australia/Sydney", "AU-NSW", "2013-11-04T00:00Z"),
    _DataSet("citylearn_homes_net", "citylearn_homes_net", 8, "America/Los_Angeles", "US-CA", "2017-07-03T00:00Z"),
    _DataSet("citylearn_homes_net", "extra/citylearn_homes", 4, "America/Los_Angeles", "US-CA", "2017-07-03T00:00Z"),
    _DataSet("cambridge_buildings", "cambridge_buildings", 18, "Europe/London", "GB-ENG", "2022-11-07T00:00Z"),
    _DataSet("bdg2_hog", "bdg2_hog", 15, "America/Chicago", "US", "2017-10-16T00:00Z"),
    _DataSet("bdg2_robin", "extra/bdg2_robin", 8, "Europe/London", "GB-ENG", None),
)
SIMULATED_SHARE = 35
SIMULATED_FLEETS = 16
SIMULATED_METERS = 300
SIMULATED_DAYS = 70
SIMULATED_INTERVAL_S = 900
FIRST_SIMULATED_START = 1_700_000_000  # November 2023
DAYS_BETWEEN_FLEETS = 46
FIRST_SEED = 1000


def main(arguments: Namespace, settings: Settings) -> None:
    unknown = set(arguments.without) - {data.fleet for data in SETS}
    if unknown:
        raise InputError(f"--without: no fleet is called {unknown.pop()!r}")
    check_destination(arguments.output)
    device = choose_device(settings.device, TERMINAL.warn)
    sets = [data for data in SETS if data.fleet not in arguments.without]
    steps = arguments.steps or STEPS
    sources = [_real(data, arguments.data, settings) for data in sets] + list(map(_simulated, range(SIMULATED_FLEETS)))
    steps_done = count(1)
    with seeded(0, device), TERMINAL.progress("pretraining", steps) as bar:
        network = pretrain(Hybrid(HybridSettings()), sources, steps, device, 0, lambda: bar.update(next(steps_done)))
    training = {
        "steps": steps,
        "data_until": {data.file: data.until for data in sets},
        "simulated_fleets": SIMULATED_FLEETS,
    }
    save_model(arguments.output, Card(FORMAT, "hybrid", asdict(HybridSettings()), training), HybridModel(network))
    print(f"wrote {arguments.output}")


def _real(data: _DataSet, folder: Path, settings: Settings) -> Source:
    with read_files([folder / f"{data.file}.parquet"], FileSettings(), as_net_energy=True) as recording:
        fleet = to_fleet(before(recording, parse_time(data.until, "until", settings)))
    return Source(fleet, data.share, data.timezone, data.holidays)


def _simulated(seed: int) -> Source:
    # Each has a climate of its own, and begins some weeks after the one before.
    start = FIRST_SIMULATED_START + seed * DAYS_BETWEEN_FLEETS * DAY * HOUR
    batches = simulate(SIMULATED_METERS, SIMULATED_DAYS, start, SIMULATED_INTERVAL_S, FIRST_SEED + seed, Calendar())
    return Source(to_fleet(batches), SIMULATED_SHARE / SIMULATED_FLEETS, "UTC", None)
