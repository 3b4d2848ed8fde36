"""Support vector regression with a radial kernel."""

from dataclasses import dataclass

import numpy as np

from metercast.models.interface import Budget, Size
from metercast.models.point.history import History, Sample
from metercast.models.point.table import Examples, Positive, TableLearner, TableSettings, library
from metercast.stream.arrays import Floats

ROWS_AT_ONCE = 32  # so that their kernel values stay in the cache


@dataclass(frozen=True)
class SvrSettings(TableSettings):
    most_examples: Examples = 10_000  # its fit takes time by the square of this, and cannot be cut short
    c: Positive = 0.1
    epsilon: Positive = 0.1


class Svr(TableLearner):
    def __init__(self, settings: SvrSettings) -> None:
        super().__init__(settings)
        self.settings = settings

    def fit(self, training: Sample, _: Sample, __: Budget) -> int:
        features, targets = self.rows(training)
        gamma = 1 / (features.shape[1] * float(features.var()) or 1)  # scikit-learn's default, which it keeps private
        fitted = library("sklearn.svm").SVR(C=self.settings.c, epsilon=self.settings.epsilon, gamma=gamma)
        fitted.random_state = 0  # It uses no seed, but would draw one from NumPy's global generator.
        fitted.fit(features, targets)
        self.arrays = {
            "vectors": fitted.support_vectors_,
            "coefficients": fitted.dual_coef_[0],
            "intercept": fitted.intercept_,
            "gamma": np.array([gamma]),
        }
        return int(fitted.n_iter_) or 1

    def forecast(self, history: History) -> Floats:
        features = self.features(history).astype(float)
        vectors = self.arrays["vectors"]
        gamma = self.arrays["gamma"]
        # The squared distance, expanded, so that one product gives the kernel's exponent.
        rows = np.column_stack([features, np.square(features).sum(1), np.ones(len(features))])
        columns = gamma * np.vstack([2 * vectors.T, -np.ones(len(vectors)), -np.square(vectors).sum(1)])
        chunks = np.array_split(rows, 1 + len(rows) // ROWS_AT_ONCE)
        sums = np.concatenate([np.exp(chunk @ columns) @ self.arrays["coefficients"] for chunk in chunks])
        return (sums + self.arrays["intercept"])[:, None, None]  # type: ignore[no-any-return]

    def size(self, _: History) -> Size:
        count, width = self.arrays["vectors"].shape
        return Size(count * (width + 1) + 2, count * (2 * width + 7))
