import numpy as np
import pytest
import torch

from metercast.models.folder import load_model
from metercast.models.replaying import Replay
from metercast.stream.forecasting.features import SCALE
from tests.support.engines import examples_of
from tests.support.feeds import messy_fleet


@pytest.mark.parametrize("horizon", [1, 5, 48])
def test_a_prepared_model_forecasts_single_windows_as_it_does_a_batch(horizon):
    windows = examples_of(messy_fleet(0, days=24), most=60).windows
    windows.weather[::2] = np.nan
    windows.holidays[::3, 10:] = True
    model = load_model("hybrid").model
    wanted = model.predict(windows, horizon)
    model.prepare_for_single_windows(horizon)
    got = np.concatenate([model.predict(windows.take(slice(row, row + 1)), horizon) for row in range(windows.size)])
    assert (np.abs(got - wanted) / windows.statistics[:, SCALE, None, None]).max() < 1e-4


def test_a_constant_that_is_changed_in_place_is_made_afresh():
    values = torch.zeros(3)
    replay = Replay(lambda: torch.ones(3).add_(values)[1:].cumsum(0) * torch.arange(2, 4), [values])
    for _ in range(2):
        assert replay([np.array([5.0, 1.0, 2.0])]).tolist() == [4, 15]


def test_a_function_that_branches_on_its_data_is_refused():
    values = torch.zeros(3)
    with pytest.raises(ValueError, match="cannot be replayed"):
        Replay(lambda: values + 1 if values.sum() > 0 else values - 1, [values])
