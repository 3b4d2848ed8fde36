"""One online regression for all meters, from lags and rolling statistics to the next hour's change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from river import linear_model, optim

from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.forecasting.features import DEVIATION, KURTOSIS, MEAN, SCALE, SKEWNESS, statistics_of
from metercast.stream.windows import Windows

LAGS = np.array([2, 3, DAY - 1, DAY, DAY + 1, 2 * DAY, 2 * DAY + 1, WEEK, WEEK + 1])  # hours before the target
LEARNING_RATE = 0.05
MAX_FEATURE = 20

# river takes one gradient step for each call, and a call is slow. So batches grow as there is less left to learn.
MIN_BATCH_ROWS = 256
SEEN_ROWS_PER_BATCH_ROW = 200


def robust_regression() -> Any:
    # With its default squared loss and plain SGD, river's regression diverges on real loads.
    return linear_model.LinearRegression(optim.AdaGrad(LEARNING_RATE), optim.losses.Absolute(), intercept_lr=0)


class Linear:
    name = "linear"

    def __init__(self) -> None:
        self._regression = robust_regression()
        self._seen_rows = 0

    def step(self, meter_ids: Sequence[str], windows: Windows) -> Floats:  # noqa: ARG002
        """Forecast each window's last hour from the hours before it, then learn from that hour."""
        rows = np.flatnonzero(~np.isnan(windows.load[:, -2]))  # The hour before the last must be known.
        earlier = windows.load[rows, WEEK:-1]
        statistics = statistics_of(earlier)
        previous_hour = earlier[:, -1]
        scale = statistics[:, SCALE]
        actual_changes = (windows.last_actual[rows] - previous_hour) / scale

        changes = self._predict_then_learn(_features(earlier, statistics), actual_changes)
        forecasts = np.full(windows.size, np.nan, np.float32)
        forecasts[rows] = previous_hour + scale * changes
        return forecasts

    def _predict_then_learn(self, features: Floats, targets: Floats) -> Floats:
        batch_rows = max(MIN_BATCH_ROWS, self._seen_rows // SEEN_ROWS_PER_BATCH_ROW)
        self._seen_rows += len(targets)
        predictions = np.empty(len(targets))
        for first in range(0, len(targets), batch_rows):
            rows = slice(first, first + batch_rows)
            batch = pd.DataFrame(features[rows])
            predictions[rows] = self._regression.predict_many(batch).to_numpy()
            is_real = np.isfinite(targets[rows])
            if is_real.any():
                real_rows = batch if is_real.all() else batch[is_real]  # pandas is slow to select rows.
                self._regression.learn_many(real_rows, pd.Series(targets[rows][is_real]))
        return predictions


def _features(earlier: Floats, statistics: Floats) -> Floats:
    scale = statistics[:, SCALE]
    levels = np.column_stack([earlier[:, -LAGS], statistics[:, MEAN]])
    changes = (levels - earlier[:, -1:]) / scale[:, None]
    # The moments are brought to about the size of the changes.
    moments = [statistics[:, DEVIATION] / scale, statistics[:, SKEWNESS] / 3, statistics[:, KURTOSIS] / 10]
    # One NaN would ruin the weights for good.
    features: Floats = np.nan_to_num(np.column_stack([changes, *moments]))
    return features.clip(-MAX_FEATURE, MAX_FEATURE)
