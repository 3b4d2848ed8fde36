"""Fully grown trees on bootstrap samples, averaged."""

import time
from dataclasses import dataclass

from metercast.models.interface import Budget
from metercast.models.point.forest import Forest, sklearn_tree
from metercast.models.point.history import Sample
from metercast.models.point.table import Count, Examples, TableSettings, library
from metercast.stream.arrays import Floats

TREES_AT_ONCE = 10  # between looks at the clock


@dataclass(frozen=True)
class RandomForestSettings(TableSettings):
    most_examples: Examples = 30_000  # the trees take 1.6 kB for each
    trees: Count = 100
    smallest_leaf: Count = 1


class RandomForest(Forest):
    def __init__(self, settings: RandomForestSettings) -> None:
        super().__init__(settings)
        self.settings = settings

    def fit(self, training: Sample, _: Sample, budget: Budget) -> int:
        forest = library("sklearn.ensemble").RandomForestRegressor(
            0, min_samples_leaf=self.settings.smallest_leaf, warm_start=True, n_jobs=-1, random_state=budget.seed
        )
        rows = self.rows(training)
        while forest.n_estimators < (self.settings.trees if time.monotonic() < budget.deadline else 1):
            forest.set_params(n_estimators=min(forest.n_estimators + TREES_AT_ONCE, self.settings.trees)).fit(*rows)
        return self.plant(list(map(sklearn_tree, forest.estimators_)), forest.feature_importances_)

    def combine(self, leaves: Floats) -> Floats:
        return leaves.mean(1, dtype=float)  # type: ignore[no-any-return]
