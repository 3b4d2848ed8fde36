"""Decision trees as arrays."""

import pytest

from metercast.models.interface import Budget
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.fitting import starting_point, train
from metercast.stream.settings import EngineSettings

MIN_MAX = PreprocessingSettings(scaling="min-max")


@pytest.mark.parametrize(("array", "value"), [("children", 0), ("children", 10**6), ("feature", 200), ("roots", -1)])
def test_a_tree_that_points_outside_itself_is_refused(examples, array, value):
    model = train(starting_point("xgboost", {"trees": 2}, MIN_MAX), examples, EngineSettings(), Budget()).model
    weights = model.weights()
    weights[f"learner.{array}"][1] = value
    with pytest.raises(ValueError, match="outside itself"):
        model.restore(weights)
