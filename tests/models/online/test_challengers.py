"""river's online learners."""

import numpy as np

from metercast.models.online.challengers import challengers
from metercast.models.settings import OnlineSettings
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from tests.support.engines import shipped_engine
from tests.support.feeds import DAY_SHAPE, series


def errors_of(readings):
    engine = shipped_engine(challengers=challengers(OnlineSettings(holt_winters=True, snarimax=True)))
    scores = engine.step([(MeterStore(), readings)]).scores
    return {
        name: np.concatenate([np.abs(part.medians[name] - part.actual) / part.scale for part in scores])
        for name in scores[0].medians
    }


def test_rivers_learners_beat_the_last_hour_despite_gaps_and_faults():
    rng = np.random.default_rng(0)
    kwh = np.tile(DAY_SHAPE * 50, (6, 40)) + rng.normal(0, 2, (6, 960))
    kwh[rng.random(kwh.shape) < 0.01] = np.nan
    kwh[:, 500:520] = np.nan
    kwh[0, 700] = 65535
    rows = np.stack([series(kwh[meter], 3600, meter=meter) for meter in range(6)], 1).ravel()
    errors = {name: values[-1000:].mean() for name, values in errors_of(Readings(list("abcdef"), rows)).items()}
    assert max(errors["linear"], errors["holt_winters"], errors["snarimax"]) < 0.6 * errors["last_hour"]


def test_rivers_learners_do_not_see_the_hour_they_forecast():
    errors = errors_of(Readings(["m"], series(np.random.default_rng(0).uniform(1, 2, 1500), 3600)))
    # On pure noise, nothing can be better than 0.75 of the mean change.
    assert min(errors[name][-1000:].mean() for name in ("linear", "holt_winters", "snarimax")) > 0.7


def test_rivers_learners_survive_a_change_of_size_and_a_long_gap():
    rng = np.random.default_rng(0)
    kwh = np.repeat([0.001, 1, np.nan, 1], [60, 200, 300, 200]) * rng.uniform(0.5, 1.5, 760)
    errors = errors_of(Readings(["m"], series(kwh, 3600)))
    assert max(errors[name][-100:].mean() for name in ("holt_winters", "snarimax")) < 1.5
