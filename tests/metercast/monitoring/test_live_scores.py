"""The metrics of the forecasts' errors."""

import numpy as np

from metercast.consumers.progress import Progress
from metercast.consumers.worker.transaction import Committed
from metercast.models.online.challengers import challengers
from metercast.models.settings import OnlineSettings
from metercast.monitoring.metrics import Metrics
from metercast.settings import Settings
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from tests.support.engines import shipped_engine
from tests.support.feeds import series


def test_live_scores_count_on_a_batched_feed():
    rows = series(np.random.default_rng(0).uniform(1, 2, 100), 3600, ends_message=np.arange(100) % 4 == 3)
    step = shipped_engine(challengers=challengers(OnlineSettings())).step([(MeterStore(), Readings(["m"], rows))])
    metrics = Metrics(Settings(), Progress(1))
    metrics.committed(Committed(step, [], {}))
    assert metrics.registry.get_sample_value("metercast_scored_forecasts_total", {"forecaster": "published"}) == 19
