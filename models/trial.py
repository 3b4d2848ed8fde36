"""Trying a model before it is used. A model that fails later gives only baselines, which is easy to miss."""

import copy

import numpy as np

from metercast.models.causes import cause_of
from metercast.models.devices import CPU, Warn, choose_device, give_up_gpu
from metercast.models.folder import SavedModel, load_model
from metercast.models.interface import TrainableModel
from metercast.models.trial_windows import trial_windows
from metercast.stream.arrays import Floats
from metercast.stream.errors import InputError
from metercast.stream.forecasting.features import SCALE
from metercast.stream.windows import Windows

TRIAL_HORIZON = 2
DEVICE_TOLERANCE = 0.1  # in scales. A GPU rounds differently, but by far less.


def open_model(name_or_folder: str, device_setting: str, warn: Warn) -> SavedModel:
    """Load a model onto its device. Raise InputError unless it forecasts the built-in windows there."""
    saved = load_model(name_or_folder)
    windows = trial_windows(*saved.model.suited_kwh)
    on_cpu = _forecast(name_or_folder, saved.model, windows)
    if not np.isfinite(on_cpu).all():
        raise InputError(f"{name_or_folder}: the model is damaged: its forecasts are not numbers")

    device = choose_device(device_setting, warn)
    if device == CPU:
        return saved
    try:
        moved = copy.deepcopy(saved.model).on(device)  # Weights may not come back from a GPU that has failed.
        differences = np.abs(moved.predict(windows, TRIAL_HORIZON) - on_cpu)
        if not (differences <= DEVICE_TOLERANCE * windows.statistics[:, SCALE, None, None]).all():
            raise ValueError("its forecasts differ from those of the CPU")
    except Exception as error:
        give_up_gpu(device_setting, f"{saved.model.name} fails on the GPU ({cause_of(error)})", warn)
        return saved
    return saved._replace(model=moved)


def check_suits_feed(name: str, model: TrainableModel, windows: Windows) -> None:
    """Raise InputError unless the model forecasts some of these windows of real meters."""
    if not np.isfinite(_forecast(name, model, windows)).all(axis=(1, 2)).any():
        raise InputError(f"{name}: it gives no forecast for this feed's meters")


def _forecast(name: str, model: TrainableModel, windows: Windows) -> Floats:
    try:
        with np.errstate(all="ignore"):
            return model.predict(windows, TRIAL_HORIZON)
    except Exception as error:
        raise InputError(f"{name}: the model fails to forecast: {cause_of(error)}") from None
