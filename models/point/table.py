"""Learners on a row of features that another library fits. What it learnt is kept as plain arrays.

So a model folder holds no pickle, outlives the library's version, and serves where the library is not installed.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, Any

from msgspec import Meta

from metercast.models.interface import Weights
from metercast.models.point.features import matrix, tabular
from metercast.models.point.history import History, Sample
from metercast.models.point.learner import Learner
from metercast.stream.arrays import Floats
from metercast.stream.errors import InputError

# These are the bounds of the learners' options.
Count = Annotated[int, Meta(ge=1, le=10_000)]
ExampleCount = Annotated[int, Meta(ge=100, le=300_000)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]


@dataclass(frozen=True)
class TableSettings:
    extra_features: bool = False
    most_examples: ExampleCount = 300_000


class TableLearner(Learner):
    arrays: Weights  # A subclass sets these in `fit`.

    def __init__(self, settings: TableSettings) -> None:
        self._table_settings = settings

    def features(self, history: History) -> Floats:
        return matrix(tabular(history, self._table_settings.extra_features))

    def features_and_targets(self, sample: Sample) -> tuple[Floats, Floats]:
        """Return what a library is fitted on: (n, features), and the (n,) next hours."""
        history, targets = sample.at_most(self._table_settings.most_examples)
        return self.features(history), targets[:, 0].copy()

    def weights(self) -> Weights:
        return self.arrays

    def restore(self, weights: Weights) -> None:
        self.arrays = weights


def import_library(module: str) -> Any:
    """Import a module that only training needs, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        package, _, _ = module.partition(".")
        raise InputError(f"training this model needs {package}: pip install 'metercast[trees]'") from None
