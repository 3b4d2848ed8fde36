"""Training examples: windows made by the engine's own cleaning and features, with the hours that followed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Flags, Floats, Ints
from metercast.stream.engine import SHORT_HISTORY_HOURS
from metercast.stream.forecasting.features import KNOWN_HOURS
from metercast.stream.ingest.apply import Ingest, Receipt
from metercast.stream.jit import kernel
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from metercast.stream.settings import MAX_HORIZON
from metercast.stream.site import Site
from metercast.stream.windows import Windows, empty_windows, join_windows


class Examples(NamedTuple):
    windows: Windows
    targets: Floats  # (n, MAX_HORIZON) kWh; NaN where the hour was missing or replaced

    @property
    def size(self) -> int:
        return len(self.targets)

    def take(self, rows: slice | Ints | Flags) -> "Examples":
        return Examples(self.windows.take(rows), self.targets[rows])

    def split(self, hour: int) -> tuple["Examples", "Examples"]:
        """Examples that see nothing from this hour on, and examples whose targets all lie there."""
        early = self.windows.origin + 1 < hour
        before = self.take(early)
        before.targets[before.windows.origin[:, None] + 1 + np.arange(MAX_HORIZON) >= hour] = np.nan
        return before, self.take(~early)


def join_examples(parts: Sequence[Examples]) -> Examples:
    return Examples(join_windows([part.windows for part in parts]), np.concatenate([part.targets for part in parts]))


class Sampler:
    """A uniform sample of the windows of one store, as they pass. Memory depends on `most` and the meters alone."""

    def __init__(self, most: int, rng: np.random.Generator) -> None:
        self._sample = Examples(empty_windows(most), np.empty((most, MAX_HORIZON), np.float32))
        self._waiting = np.zeros((0, MAX_HORIZON), np.int32)
        self._seen = 0
        self._rng = rng

    def add(self, windows: Windows) -> None:
        most = self._sample.size
        meters = windows.row.max() + 1
        if len(self._waiting) < meters:
            self._waiting = np.pad(self._waiting, [(0, meters), (0, 0)])
        usable = np.flatnonzero(windows.statistics[:, KNOWN_HOURS] >= SHORT_HISTORY_HOURS)
        number = self._seen + np.arange(len(usable))
        self._seen += len(usable)
        places = np.full(windows.size, most)
        places[usable] = np.where(number < most, number, self._rng.integers(number + 1))
        _label(windows, places, self._waiting, self._sample)
        for column, new in zip(self._sample.windows, windows, strict=True):
            column[places[places < most]] = new[places < most]

    def examples(self) -> Examples:
        sample = self._sample.take(slice(self._seen))
        return sample.take(~np.isnan(sample.targets[:, 0]))


def sample_examples(batches: Iterable[Readings], site: Site, most: int, rng: np.random.Generator) -> Examples:
    ingest = Ingest(site)
    store = MeterStore()
    sampler = Sampler(most, rng)
    for readings in batches:
        for windows in ingest.windows(store, readings, Receipt()):
            sampler.add(windows)
    return sampler.examples()


@kernel
def _label(windows: Windows, places: Ints, waiting: Ints, sample: Examples) -> None:
    """Give each closed hour to the sampled examples that wait for it. `waiting` holds their places, by meter."""
    rows = sample.windows.row
    origins = sample.windows.origin
    targets = sample.targets
    for index, place in enumerate(places):
        row = windows.row[index]
        hour = windows.origin[index]
        for earlier in waiting[row]:
            ahead = hour - 1 - origins[earlier - 1]
            if earlier and rows[earlier - 1] == row and 0 <= ahead < MAX_HORIZON:
                targets[earlier - 1, ahead] = windows.last_actual[index]
        waiting[row, hour % MAX_HORIZON] = place + 1 if place < len(targets) else 0
        if place < len(targets):
            rows[place] = row
            origins[place] = hour
            targets[place] = np.nan
