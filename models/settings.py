"""Which model forecasts, where it runs, how its inputs are prepared, and which online baselines learn beside it."""

from typing import Literal

from pydantic import Field

from metercast.stream.settings import Section


class OnlineSettings(Section):
    linear: bool = Field(True, description="Score river's `LinearRegression`, one per worker, beside the model")
    holt_winters: bool = Field(False, description="Score river's `HoltWinters`, one per meter, beside the model")
    snarimax: bool = Field(False, description="Score river's `SNARIMAX`, one per meter, beside the model")


class PreprocessingSettings(Section):
    """These steps are applied in this order, after the engine's cleaning. A model keeps those it was trained with."""

    interpolate: bool = Field(False, description="Training only: a lone missing hour becomes its neighbours' mean")
    sigma_test: float | None = Field(
        None, gt=0, description="An hour this many deviations from the mean of the last ten becomes that mean"
    )
    cap_sigmas: float | None = Field(None, gt=0, description="Cap load this many deviations above the training mean")
    power: Literal["box-cox", "yeo-johnson"] | None = Field(None, description="`box-cox` or `yeo-johnson`")
    scaling: Literal["window", "min-max"] = Field(
        "window", description="`window` scales each meter by its last two weeks; `min-max` all by the training range"
    )


class ModelSettings(Section):
    model: str = Field("hybrid", description="A name from `metercast models`, or a folder written by `train`")
    shadow_model: str | None = Field(None, description="A candidate that `run` scores live, and never publishes")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="`auto`, `cpu` or `cuda`")
    online: OnlineSettings = OnlineSettings()
    preprocessing: PreprocessingSettings = PreprocessingSettings()
