"""A shadow model beside the served one."""

import numpy as np
import pandas as pd
import pytest

from metercast.stream.forecasting.shadow import Shadow
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from tests.support.engines import shipped_engine
from tests.support.feeds import fleet
from tests.support.forecasts import assert_same_forecasts


@pytest.mark.parametrize("cuts", [1, 7])
def test_a_shadow_of_the_served_model_scores_as_its_network_and_changes_nothing(cuts):
    readings = fleet(3, 4)
    plain = shipped_engine()
    shadowed = shipped_engine()
    store = MeterStore()
    shadowed.shadow = Shadow(shadowed.model)
    steps = [
        shadowed.step([(store, Readings(readings.meter_ids, rows))]) for rows in np.array_split(readings.rows, cuts)
    ]
    scores = [part for step in steps for part in step.scores]
    shadow = np.concatenate([part.shadow[:, 2] for part in scores])
    np.testing.assert_allclose(shadow, np.concatenate([part.medians["network"] for part in scores]), rtol=1e-3)
    assert np.isfinite(shadow).sum() == 3 * 72
    got = pd.concat(step.forecasts.to_pandas() for step in steps)
    assert_same_forecasts(got, plain.step([(MeterStore(), readings)]).forecasts.to_pandas())
