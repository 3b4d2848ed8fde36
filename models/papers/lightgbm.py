"""Gradient boosting by LightGBM."""

from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from metercast.models.interface import Budget
from metercast.models.point.forest import LEAF, Forest, Tree
from metercast.models.point.history import Sample
from metercast.models.point.table import Count, Positive, TableSettings, import_library


@dataclass(frozen=True)
class LightGbmSettings(TableSettings):
    trees: Count = 100
    leaves: Annotated[int, Meta(ge=2, le=10_000)] = 31
    learning_rate: Positive = 0.1


class LightGbm(Forest):
    def __init__(self, settings: LightGbmSettings) -> None:
        super().__init__(settings)
        self.settings = settings

    def fit(self, training: Sample, _validation: Sample, budget: Budget) -> int:
        lightgbm = import_library("lightgbm")
        options = {
            "num_leaves": self.settings.leaves,
            "learning_rate": self.settings.learning_rate,
            "seed": budget.seed,
            "verbosity": -1,
        }
        features, targets = self.features_and_targets(training)
        booster = lightgbm.train(options, lightgbm.Dataset(features, targets), num_boost_round=self.settings.trees)
        trees = [_flatten(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]
        self.store_trees(trees, booster.feature_importance("gain"))
        return len(trees)


def _flatten(root: dict[str, Any]) -> Tree:
    """Number the nodes of LightGBM's nested dictionaries, breadth first."""
    nodes = [root]
    rows = []  # Each is a Tree's fields for one node.
    for node in nodes:  # The list grows as children are found.
        if "leaf_value" in node:
            rows.append(Tree(left=LEAF, right=LEAF, feature=0, threshold=0, value=node["leaf_value"]))
        else:
            left = len(nodes)
            rows.append(Tree(left, left + 1, node["split_feature"], node["threshold"], value=0))
            nodes += [node["left_child"], node["right_child"]]
    return Tree(*zip(*rows, strict=True))
