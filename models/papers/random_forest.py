"""Fully grown trees on bootstrap samples, averaged."""

import time
from dataclasses import dataclass

from metercast.models.interface import Budget
from metercast.models.point.forest import Forest, sklearn_tree
from metercast.models.point.history import Sample
from metercast.models.point.table import Count, ExampleCount, TableSettings, import_library
from metercast.stream.arrays import Floats

TREES_AT_ONCE = 10  # The deadline is checked after each such round.


@dataclass(frozen=True)
class RandomForestSettings(TableSettings):
    most_examples: ExampleCount = 30_000  # The trees take 1.6 kB for each example.
    trees: Count = 100
    smallest_leaf: Count = 1


class RandomForest(Forest):
    def __init__(self, settings: RandomForestSettings) -> None:
        super().__init__(settings)
        self.settings = settings

    def fit(self, training: Sample, _validation: Sample, budget: Budget) -> int:
        forest = import_library("sklearn.ensemble").RandomForestRegressor(
            n_estimators=0,
            min_samples_leaf=self.settings.smallest_leaf,
            warm_start=True,
            n_jobs=-1,
            random_state=budget.seed,
        )
        features, targets = self.features_and_targets(training)
        while forest.n_estimators < self.settings.trees:
            forest.set_params(n_estimators=min(forest.n_estimators + TREES_AT_ONCE, self.settings.trees))
            forest.fit(features, targets)
            if time.monotonic() >= budget.deadline:
                break
        trees = [sklearn_tree(estimator) for estimator in forest.estimators_]
        self.store_trees(trees, forest.feature_importances_)
        return len(trees)

    def combine(self, leaves: Floats) -> Floats:
        mean: Floats = leaves.mean(1, dtype=float)
        return mean
