"""AdaBoost.R2 on shallow trees: the forecast is their weighted median."""

from dataclasses import dataclass

import numpy as np

from metercast.models.interface import Budget
from metercast.models.point.forest import Forest, sklearn_tree
from metercast.models.point.history import Sample
from metercast.models.point.table import Count, ExampleCount, Positive, TableSettings, import_library
from metercast.stream.arrays import Floats


@dataclass(frozen=True)
class AdaBoostSettings(TableSettings):
    most_examples: ExampleCount = 30_000  # Its fit cannot be cut short.
    trees: Count = 100
    learning_rate: Positive = 0.01


class AdaBoost(Forest):
    def __init__(self, settings: AdaBoostSettings) -> None:
        super().__init__(settings)
        self.settings = settings

    def fit(self, training: Sample, _validation: Sample, budget: Budget) -> int:
        boosted = import_library("sklearn.ensemble").AdaBoostRegressor(
            n_estimators=self.settings.trees, learning_rate=self.settings.learning_rate, random_state=budget.seed
        )
        boosted.fit(*self.features_and_targets(training))
        estimators = boosted.estimators_  # Boosting may have stopped early.
        importance = np.mean([estimator.feature_importances_ for estimator in estimators], 0)
        self.store_trees([sklearn_tree(estimator) for estimator in estimators], importance)
        self.arrays["votes"] = boosted.estimator_weights_[: len(estimators)]
        return len(estimators)

    def combine(self, leaves: Floats) -> Floats:
        """Return the lowest value that has half of the trees' votes at or below it."""
        order = leaves.argsort(1)
        votes_so_far = self.arrays["votes"][order].cumsum(1)
        median_rank = (votes_so_far >= votes_so_far[:, -1:] / 2).argmax(1)
        rows = np.arange(len(leaves))
        median_tree = order[rows, median_rank]
        medians: Floats = leaves[rows, median_tree]
        return medians
