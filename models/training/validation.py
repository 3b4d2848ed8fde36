"""The latest hours, held out to stop training and to calibrate."""

import numpy as np

from metercast.models.hybrid.trainer import MOST_CHANGE
from metercast.models.training.examples import Examples
from metercast.stream.errors import InputError
from metercast.stream.forecasting.features import SCALE
from metercast.stream.meters.layout import Q50
from metercast.stream.windows import Model

FEWEST_EXAMPLES = 100
VALIDATION_SHARE = 0.1


def hold_out(examples: Examples) -> tuple[Examples, Examples]:
    """Examples to train on, and the latest to validate on."""
    if examples.size < FEWEST_EXAMPLES:
        raise InputError(f"too little data to train: {examples.size} usable hours after each meter's first day")
    origins = examples.windows.origin
    training, validation = examples.split(int(np.quantile(origins, 1 - VALIDATION_SHARE)) + 1)
    if not training.size:
        raise InputError("too little data to train: the readings must span more than a day and two hours")
    return training, validation


def validation_error(model: Model, examples: Examples) -> float:
    """The next hour's mean absolute error, in units of each window's scale."""
    medians = model.predict(examples.windows, 1)[:, 0, Q50]
    misses = np.abs(medians - examples.targets[:, 0]) / examples.windows.statistics[:, SCALE]
    return float(np.fmin(misses, MOST_CHANGE).mean())
