"""The models that have a name. Adding one takes a file and a line here."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, get_type_hints

import msgspec

from metercast.models.hybrid.model import HybridModel
from metercast.models.hybrid.network import Hybrid
from metercast.models.interface import TrainableModel
from metercast.models.point.model import PointModel
from metercast.models.seeding import seeded
from metercast.models.settings import PreprocessingSettings
from metercast.stream.errors import InputError


class Architecture(NamedTuple):
    path: str  # of the class, under `models`; it takes a dataclass called `settings`
    summary: str

    @property
    def learner_class(self) -> Any:
        """The class, which is imported only when it is needed."""
        return resolve_name(f"metercast.models.{self.path}")

    @property
    def options(self) -> Any:
        """The dataclass of the model's options."""
        return get_type_hints(self.learner_class.__init__)["settings"]


ARCHITECTURES = {
    "hybrid": Architecture("hybrid.network:Hybrid", "GRU, TCN and attention over three weeks; pretrained; the default"),
    "gru-tcn-attention": Architecture("papers.gru_tcn_attention:GruTcnAttention", "those parts over hourly steps"),
    "rcnn-lstm": Architecture("papers.rcnn_lstm:RcnnLstm", "residual convolutions into three LSTMs"),
    "bilstm": Architecture("papers.bilstm:BiLstm", "three bidirectional LSTMs; 48 hours in, 24 out"),
    "gru": Architecture("papers.gru:Gru", "three GRUs; 72 hours in, 24 out"),
    "deep-mlp": Architecture("papers.deep_mlp:DeepMlp", "three dense layers on nine day-ahead features"),
    "svr": Architecture("papers.svr:Svr", "support vector regression on those nine"),
    "xgboost": Architecture("papers.xgboost:Xgboost", "XGBoost on those nine"),
    "adaboost": Architecture("papers.adaboost:AdaBoost", "AdaBoost on those nine"),
    "random-forest": Architecture("papers.random_forest:RandomForest", "a random forest on those nine"),
    "lightgbm": Architecture("papers.lightgbm:LightGbm", "LightGBM on those nine"),
    "sfba-mlp": Architecture("papers.sfba_mlp:SfbaMlp", "one tanh layer on the last day's four moments"),
}
PRETRAINED = Path(__file__).parent / "pretrained"


def parse_options(name: str, given: Mapping[str, object]) -> Any:
    """Return the model's dataclass of options, from values that may still be text."""
    options_class = ARCHITECTURES[name].options
    known = [field.name for field in fields(options_class)]
    for key in given:
        if key not in known:
            raise InputError(f"{name} has no option {key!r}; it has {', '.join(known)}")
    try:
        return msgspec.convert(given, options_class, strict=False)
    except msgspec.ValidationError as error:
        # msgspec names an option by its JSON path, such as `$.width`.
        raise InputError(f"{name}: {error}".replace("$.", "")) from None


def build(name: str, options: Any, preprocessing: PreprocessingSettings, seed: int = 0) -> TrainableModel:
    """Return an untrained model, whose initial weights follow the seed."""
    learner_class = ARCHITECTURES[name].learner_class
    with seeded(seed):
        learner = learner_class(options)
    if isinstance(learner, Hybrid):
        return HybridModel(learner)
    return PointModel(learner, preprocessing)
