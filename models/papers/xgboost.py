"""Gradient boosting by XGBoost."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from metercast.models.interface import Budget
from metercast.models.point.forest import LEAF, Forest, Tree
from metercast.models.point.history import Sample
from metercast.models.point.table import Count, Positive, TableSettings, library


@dataclass(frozen=True)
class XgboostSettings(TableSettings):
    trees: Count = 100
    depth: Count = 3
    learning_rate: Positive = 0.1


class Xgboost(Forest):
    def __init__(self, settings: XgboostSettings) -> None:
        super().__init__(settings)
        self.settings = settings

    def fit(self, training: Sample, _: Sample, budget: Budget) -> int:
        (features, targets) = self.rows(training)
        settings = self.settings
        boosted = library("xgboost").XGBRegressor(
            n_estimators=settings.trees,
            max_depth=settings.depth,
            learning_rate=settings.learning_rate,
            base_score=float(targets.mean()),
            random_state=budget.seed,
        )
        dump = msgspec.json.decode(boosted.fit(features, targets).get_booster().save_raw("json"))
        trees = map(_tree, dump["learner"]["gradient_booster"]["model"]["trees"])
        start = Tree([LEAF], [LEAF], [0], [0], [targets.mean()])
        return self.plant([start, *trees], boosted.feature_importances_) - 1


def _tree(dump: dict[str, Any]) -> Tree:
    numbers = np.array(dump["split_conditions"], np.float32)  # a leaf's value, or the least that goes right
    thresholds = np.nextafter(numbers, -np.inf)
    return Tree(dump["left_children"], dump["right_children"], dump["split_indices"], thresholds, numbers)
