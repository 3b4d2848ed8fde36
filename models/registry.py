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
    def kind(self) -> Any:
        return resolve_name(f"metercast.models.{self.path}")

    @property
    def options(self) -> Any:
        return get_type_hints(self.kind.__init__)["settings"]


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
    """The model's dataclass of options, from values that may still be text."""
    options = ARCHITECTURES[name].options
    known = [field.name for field in fields(options)]
    if unknown := [key for key in given if key not in known]:
        raise InputError(f"{name} has no option {unknown[0]!r}; it has {', '.join(known)}")
    try:
        return msgspec.convert(given, options, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: {error}".replace("$.", "")) from None


def build(name: str, options: Any, preprocessing: PreprocessingSettings, seed: int = 0) -> TrainableModel:
    """An untrained model."""
    with seeded(seed):
        core = ARCHITECTURES[name].kind(options)
    return HybridModel(core) if isinstance(core, Hybrid) else PointModel(core, preprocessing)
