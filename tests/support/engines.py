"""Running readings through the engine, or through its ingest alone."""

import numpy as np
import pyarrow as pa
import torch

from metercast.models.folder import load_model
from metercast.models.training.examples import sample_examples
from metercast.stream.engine import Engine
from metercast.stream.ingest.apply import Ingest, Receipt
from metercast.stream.jit import kernel
from metercast.stream.meters.history import is_estimated, kwh_at
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import SILENT, SORTED, Readings
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Meter, Site
from metercast.stream.windows import join_windows
from tests.support.feeds import H0, series


@kernel
def _hour_of_first(meters, hour):
    return kwh_at(meters[0], hour), is_estimated(meters[0], hour)


class Feed:
    """One meter behind the engine's ingest, without a model."""

    def __init__(self, table=None, witness=SILENT, **settings):
        """By default its readings come as from a topic that is being replayed."""
        self._witness = witness
        self.site = Site(EngineSettings(**settings), table and {"m": Meter(**table)})
        self.calendar = self.site.calendar
        self._ingest = Ingest(self.site)
        self.store = MeterStore()
        self.receipt = Receipt()
        self._windows = []

    def send(self, *parts):
        """Returns the hours, counted from H0, from which forecasts were triggered."""
        self.receipt = Receipt()
        readings = Readings(["m"], np.concatenate(parts))
        readings.rows["witness"][readings.rows["witness"] == SORTED] = self._witness
        windows = list(self._ingest.windows(self.store, readings, self.receipt))
        self._windows += windows
        return [int(origin) - H0 for part in windows for origin in part.origin]

    @property
    def windows(self):
        return join_windows(self._windows)

    def history(self, hours):
        return np.array([_hour_of_first(self.store.meters, H0 + hour)[0] for hour in hours])

    def estimated(self, hours):
        return [hour for hour in hours if _hour_of_first(self.store.meters, H0 + hour)[1]]


def last_window(kwh, **columns):
    feed = Feed()
    feed.send(series(kwh, 3600, **columns))
    return feed.windows.take(slice(-1, None))


def examples_of(readings, most=10_000):
    return sample_examples([readings], Site(EngineSettings()), most, np.random.default_rng(0))


def shipped_engine(model=None, challengers=(), publish_from=None, **settings):
    model = model or load_model("hybrid").on(torch.device("cpu"))
    return Engine(Site(EngineSettings(**settings)), model, challengers, publish_from)


def forecasts_of(engine, *batches, store=None):
    store = MeterStore() if store is None else store
    return pa.concat_tables([engine.step([(store, batch)]).forecasts for batch in batches]).to_pandas()
