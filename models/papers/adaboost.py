"""AdaBoost.R2 on shallow trees: the forecast is their weighted median."""

from dataclasses import dataclass

import numpy as np

from metercast.models.interface import Budget
from metercast.models.point.forest import Forest, sklearn_tree
from metercast.models.point.history import Sample
from metercast.models.point.table import Count, Examples, Positive, TableSettings, library
from metercast.stream.arrays import Floats


@dataclass(frozen=True)
class AdaBoostSettings(TableSettings):
    most_examples: Examples = 30_000  # its fit cannot be cut short
    trees: Count = 100
    learning_rate: Positive = 0.01


class AdaBoost(Forest):
    def __init__(self, settings: AdaBoostSettings) -> None:
        super().__init__(settings)
        self.settings = settings

    def fit(self, training: Sample, _: Sample, budget: Budget) -> int:
        boosted = library("sklearn.ensemble").AdaBoostRegressor(
            n_estimators=self.settings.trees, learning_rate=self.settings.learning_rate, random_state=budget.seed
        )
        boosted.fit(*self.rows(training))
        importance = np.mean([tree.feature_importances_ for tree in boosted.estimators_], 0)
        trees = self.plant(list(map(sklearn_tree, boosted.estimators_)), importance)
        self.arrays["votes"] = boosted.estimator_weights_[:trees]
        return trees

    def combine(self, leaves: Floats) -> Floats:
        order = leaves.argsort(1)
        votes = self.arrays["votes"][order].cumsum(1)
        middle = (votes >= votes[:, -1:] / 2).argmax(1, keepdims=True)
        return np.take_along_axis(leaves, np.take_along_axis(order, middle, 1), 1)[:, 0]
