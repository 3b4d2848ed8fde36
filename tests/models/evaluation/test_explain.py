"""What a model's forecasts rest on."""

import numpy as np

from metercast.models.evaluation.explain import correlations, importances
from metercast.models.settings import PreprocessingSettings
from tests.support.engines import examples_of
from tests.support.feeds import hourly_fleet


def test_importance_and_correlation_find_the_input_that_matters():
    class Yesterday:
        def predict(self, windows, horizon):
            return windows.load[:, -24, None, None].repeat(4, 2)

    rng = np.random.default_rng(0)
    examples = examples_of(hourly_fleet(np.tile(rng.uniform(1, 3, (3, 24)), 30) + rng.normal(0, 0.01, (3, 720))))
    rises = importances(Yesterday(), examples)
    assert rises.pop("same hour yesterday") > 0.5
    assert (rises == 0).all()
    load = correlations(examples, PreprocessingSettings())["load"]
    assert load["yesterday"] > 0.99 > 0.5 > abs(load["last_hour"])
    assert "temperature" not in load
