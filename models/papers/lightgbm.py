"""Gradient boosting by LightGBM."""

from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from metercast.models.interface import Budget
from metercast.models.point.forest import LEAF, Forest, Tree
from metercast.models.point.history import Sample
from metercast.models.point.table import Count, Positive, TableSettings, library


@dataclass(frozen=True)
class LightGbmSettings(TableSettings):
    trees: Count = 100
    leaves: Annotated[int, Meta(ge=2, le=10_000)] = 31
    learning_rate: Positive = 0.1


class LightGbm(Forest):
    def __init__(self, settings: LightGbmSettings) -> None:
        super().__init__(settings)
        self.settings = settings

    def fit(self, training: Sample, _: Sample, budget: Budget) -> int:
        lightgbm = library("lightgbm")
        settings = self.settings
        options = {"num_leaves": settings.leaves, "learning_rate": settings.learning_rate, "seed": budget.seed}
        booster = lightgbm.train(options | {"verbosity": -1}, lightgbm.Dataset(*self.rows(training)), settings.trees)
        trees = [_tree(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]
        return self.plant(trees, booster.feature_importance("gain"))


def _tree(root: dict[str, Any]) -> Tree:
    nodes = [root]
    rows = []
    for node in nodes:  # which grows as children are found
        if "leaf_value" in node:
            rows.append((LEAF, LEAF, 0, 0, node["leaf_value"]))
        else:
            rows.append((len(nodes), len(nodes) + 1, node["split_feature"], node["threshold"], 0))
            nodes += [node["left_child"], node["right_child"]]
    return Tree._make(zip(*rows, strict=True))
