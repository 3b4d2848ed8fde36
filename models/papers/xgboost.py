"""Gradient boosting by XGBoost."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from metercast.models.interface import Budget
from metercast.models.point.forest import LEAF, Forest, Tree
from metercast.models.point.history import Sample
from metercast.models.point.table import Count, Positive, TableSettings, import_library


@dataclass(frozen=True)
class XgboostSettings(TableSettings):
    trees: Count = 100
    depth: Count = 3
    learning_rate: Positive = 0.1


class Xgboost(Forest):
    def __init__(self, settings: XgboostSettings) -> None:
        super().__init__(settings)
        self.settings = settings

    def fit(self, training: Sample, _validation: Sample, budget: Budget) -> int:
        features, targets = self.features_and_targets(training)
        base_score = targets.mean()
        boosted = import_library("xgboost").XGBRegressor(
            n_estimators=self.settings.trees,
            max_depth=self.settings.depth,
            learning_rate=self.settings.learning_rate,
            base_score=float(base_score),
            random_state=budget.seed,
        )
        boosted.fit(features, targets)
        dump = msgspec.json.decode(boosted.get_booster().save_raw("json"))
        trees = [_to_tree(tree) for tree in dump["learner"]["gradient_booster"]["model"]["trees"]]
        # The trees are added to the base score, so that is stored as a tree of one leaf.
        base = Tree(left=[LEAF], right=[LEAF], feature=[0], threshold=[0], value=[base_score])
        self.store_trees([base, *trees], boosted.feature_importances_)
        return len(trees)


def _to_tree(dump: dict[str, Any]) -> Tree:
    # XGBoost has one number for each node: a leaf's value, or else the least value that goes right.
    numbers = np.array(dump["split_conditions"], np.float32)
    thresholds = np.nextafter(numbers, -np.inf)
    return Tree(dump["left_children"], dump["right_children"], dump["split_indices"], thresholds, value=numbers)
