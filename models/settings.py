"""Which model forecasts, where it runs, and which online baselines learn beside it."""

from typing import Literal

from pydantic import Field

from stream.settings import Section


class OnlineSettings(Section):
    linear: bool = Field(True, description="Score river's `LinearRegression`, one per worker, beside the model")
    holt_winters: bool = Field(False, description="Score river's `HoltWinters`, one per meter, beside the model")
    snarimax: bool = Field(False, description="Score river's `SNARIMAX`, one per meter, beside the model")


class ModelSettings(Section):
    model: str = Field("hybrid", description="A name from `metercast models`, or a folder written by `train`")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="`auto`, `cpu` or `cuda`")
    online: OnlineSettings = OnlineSettings()
