"""Support vector regression with a radial kernel."""

from dataclasses import dataclass

import numpy as np

from metercast.models.interface import Budget, Size
from metercast.models.point.history import History, Sample
from metercast.models.point.table import ExampleCount, Positive, TableLearner, TableSettings, import_library
from metercast.stream.arrays import Floats

ROWS_AT_ONCE = 32  # The kernel values of this many stay in the cache.


@dataclass(frozen=True)
class SvrSettings(TableSettings):
    most_examples: ExampleCount = 10_000  # Its fit takes time by the square of this, and cannot be cut short.
    c: Positive = 0.1
    epsilon: Positive = 0.1


class Svr(TableLearner):
    def __init__(self, settings: SvrSettings) -> None:
        super().__init__(settings)
        self.settings = settings

    def fit(self, training: Sample, _validation: Sample, _budget: Budget) -> int:
        features, targets = self.features_and_targets(training)
        gamma = _default_gamma(features)
        svr = import_library("sklearn.svm").SVR(C=self.settings.c, epsilon=self.settings.epsilon, gamma=gamma)
        svr.random_state = 0  # It uses no seed, but would draw one from NumPy's global generator.
        svr.fit(features, targets)
        self.arrays = {
            "vectors": svr.support_vectors_,
            "coefficients": svr.dual_coef_[0],
            "intercept": svr.intercept_,
            "gamma": np.array([gamma]),
        }
        return max(int(svr.n_iter_), 1)

    def forecast(self, history: History) -> Floats:
        features = self.features(history).astype(float)
        vectors = self.arrays["vectors"]
        # The kernel's exponent is -gamma |x - v|² = gamma (2 x·v - |x|² - |v|²), which one matrix product gives.
        rows = np.column_stack([features, np.square(features).sum(1), np.ones(len(features))])
        columns = self.arrays["gamma"] * np.vstack([2 * vectors.T, -np.ones(len(vectors)), -np.square(vectors).sum(1)])
        chunks = np.array_split(rows, 1 + len(rows) // ROWS_AT_ONCE)
        sums = np.concatenate([np.exp(chunk @ columns) @ self.arrays["coefficients"] for chunk in chunks])
        next_hour: Floats = sums + self.arrays["intercept"]
        return next_hour[:, None, None]

    def size(self, _history: History) -> Size:
        vectors, features = self.arrays["vectors"].shape
        # Each vector has a coefficient, and the intercept and gamma come on top.
        return Size(parameters=vectors * (features + 1) + 2, flops=vectors * (2 * features + 7))


def _default_gamma(features: Floats) -> float:
    """Return scikit-learn's default, which a fitted model keeps private."""
    variance = float(features.var())
    if variance == 0:
        return 1.0
    return 1 / (int(features.shape[1]) * variance)
