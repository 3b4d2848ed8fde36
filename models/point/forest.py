"""Decision trees as arrays, whichever library grew them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from metercast.models.interface import Size, Weights
from metercast.models.point.history import History
from metercast.models.point.table import TableLearner
from metercast.stream.arrays import Floats, Ints
from metercast.stream.jit import kernel

LEAF = -1


class Tree(NamedTuple):
    """A value for each node. The root is the first, and children follow their parents."""

    left: ArrayLike  # taken if the feature is at most the threshold; LEAF in a leaf
    right: ArrayLike
    feature: ArrayLike
    threshold: ArrayLike
    value: ArrayLike


def sklearn_tree(estimator: Any) -> Tree:
    tree = estimator.tree_
    return Tree(tree.children_left, tree.children_right, tree.feature, tree.threshold, tree.value[:, 0, 0])


class Forest(TableLearner):
    def combine(self, leaves: Floats) -> Floats:
        """From (n, trees) to (n,)."""
        return leaves.sum(1, dtype=float)  # type: ignore[no-any-return]

    def plant(self, trees: Sequence[Tree], importance: ArrayLike) -> int:
        left, right, feature, threshold, value = (np.concatenate(column) for column in zip(*trees, strict=True))
        sizes = np.array([np.size(tree.left) for tree in trees])
        roots = sizes.cumsum() - sizes
        is_leaf = left == LEAF
        # Features are float32, so a threshold that is rounded down splits them as before.
        rounded = threshold.astype(np.float32)
        rounded = np.where(rounded > threshold, np.nextafter(rounded, -np.inf), rounded)
        self.arrays = {
            "roots": roots.astype(np.int32),
            "children": np.where(is_leaf, LEAF, np.stack([left, right]) + roots.repeat(sizes)).T.astype(np.int32, "C"),
            "feature": np.where(is_leaf, 0, feature).astype(np.uint8),
            "number": np.where(is_leaf, value, rounded).astype(np.float32),
            "importance": np.asarray(importance, float) / (np.sum(importance) or 1),
        }
        return len(trees)

    def forecast(self, history: History) -> Floats:
        return self.combine(self._leaves(history)[0])[:, None, None]

    def restore(self, weights: Weights) -> None:
        """The kernel checks no bounds, so every index is checked here."""
        roots = weights["roots"]
        children = weights["children"]
        feature = weights["feature"]
        nodes = len(weights["number"])
        inner = np.flatnonzero(children.reshape(nodes, 2)[:, 0] != LEAF)
        leads_on = (inner[:, None] < children[inner]).all() and children.max() < nodes
        has_features = len(feature) == nodes and 0 <= feature.min() <= feature.max() < len(weights["importance"])
        if not (leads_on and has_features and 0 <= roots.min() <= roots.max() < nodes):
            raise ValueError("a tree points outside itself")
        super().restore(weights)

    def size(self, history: History) -> Size:
        return Size(len(self.arrays["number"]), self._leaves(history)[1] // len(history))

    def _leaves(self, history: History) -> tuple[Floats, int]:
        features = self.features(history)
        arrays = self.arrays
        if features.shape[1] != len(arrays["importance"]):
            raise ValueError("the trees were grown on other features")
        leaves = np.empty((len(features), len(arrays["roots"])), np.float32)
        return leaves, _walk(features, arrays["roots"], arrays["children"], arrays["feature"], arrays["number"], leaves)


@kernel
def _walk(features: Floats, roots: Ints, children: Ints, feature: Ints, number: Floats, leaves: Floats) -> int:
    """Returns how many comparisons it made."""
    comparisons = 0
    for tree, root in enumerate(roots):  # outermost, so that a tree stays in the cache
        for row in range(len(features)):
            node = root
            while children[node, 0] != LEAF:
                node = children[node, int(features[row, feature[node]] > number[node])]
                comparisons = comparisons + 1
            leaves[row, tree] = number[node]
    return comparisons
