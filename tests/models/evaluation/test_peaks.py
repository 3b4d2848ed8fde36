"""The measures of peak hours."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from metercast.models.evaluation.peaks import peak_measures


def test_peak_measures_match_scikit_learn():
    rng = np.random.default_rng(0)
    actual = rng.integers(20, size=500)
    points = pd.DataFrame({"actual": actual, "kwh": actual + rng.integers(-5, 5, 500), "scale": 2, "peak_kwh": 16})
    is_peak = points["actual"] > 16
    predicted = points["kwh"] > 16
    assert peak_measures(points) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(is_peak, predicted),
            "recall": metrics.recall_score(is_peak, predicted),
            "f1": metrics.f1_score(is_peak, predicted),
            "auc": metrics.roc_auc_score(is_peak, points["kwh"]),
        }
    )
