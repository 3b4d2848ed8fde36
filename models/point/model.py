"""A learner as a model of the engine: later hours by recursion, and intervals by split conformal prediction."""

import numpy as np
import torch

from metercast.models.devices import CPU
from metercast.models.evaluation.scoring import QUANTILES
from metercast.models.hybrid.trainer import MOST_CHANGE
from metercast.models.interface import Budget, Size, Weights
from metercast.models.point.history import CONTEXT
from metercast.models.point.learner import Learner
from metercast.models.point.preprocessing import Fitted, Preprocessor
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.examples import Examples
from metercast.stream.arrays import Floats
from metercast.stream.errors import InputError
from metercast.stream.forecasting.features import SCALE
from metercast.stream.meters.layout import OUTPUTS
from metercast.stream.settings import MAX_HORIZON
from metercast.stream.windows import Windows

CHUNK = 1024  # windows; larger chunks fall out of the processor's cache
CALIBRATION_WINDOWS = 2000
FEWEST_MISSES = 20  # a horizon with fewer takes the offsets of the one before
SMALLEST_SPREAD = 0.01  # scales, for draws that happen to agree


class PointModel:
    preprocessor: Preprocessor
    _offsets: Floats  # (MAX_HORIZON, OUTPUTS): the mean and the quantiles of the validation misses, in spreads

    def __init__(self, learner: Learner, preprocessing: PreprocessingSettings) -> None:
        self.name = "untrained"
        self.device = CPU
        self.learner = learner
        self._preprocessing = preprocessing

    def predict(self, windows: Windows, horizon: int) -> Floats:
        point, spread = self._point_and_spread(windows, horizon)
        return (point[:, :, None] + spread[:, :, None] * self._offsets[:horizon]).astype(np.float32)

    def draws(self, windows: Windows, horizon: int) -> Floats:
        """(n, draws, horizon) kWh, as the learner gives them."""
        chunks = (windows.take(slice(first, first + CHUNK)) for first in range(0, windows.size, CHUNK))
        return np.concatenate([self._recursed(chunk, horizon) for chunk in chunks])

    def fit(self, training: Examples, validation: Examples, budget: Budget) -> int:
        self.preprocessor = preprocessor = Preprocessor.fit(self._preprocessing, training)
        samples = preprocessor.sample(training, is_training=True), preprocessor.sample(validation, is_training=False)
        if not all(len(sample.targets) for sample in samples):
            raise InputError("preprocessing: the latest hours are too unlike the earlier ones for these settings")
        steps = self.learner.fit(*samples, budget)
        self._calibrate(validation.take(np.random.default_rng(0).permutation(validation.size)[:CALIBRATION_WINDOWS]))
        return steps

    def weights(self) -> Weights:
        fitted = {"load": np.array(self.preprocessor.load), "context_range": self.preprocessor.context_range}
        learnt = {f"learner.{name}": array for name, array in self.learner.weights().items()}
        return fitted | learnt | {"offsets": self._offsets}

    def restore(self, weights: Weights) -> None:
        self._offsets = weights["offsets"].reshape(MAX_HORIZON, len(OUTPUTS))
        load = Fitted._make(weights["load"].reshape(len(Fitted._fields)).tolist())
        self.preprocessor = Preprocessor(self._preprocessing, load, weights["context_range"].reshape(3, len(CONTEXT)))
        self.learner.restore({name[8:]: array for name, array in weights.items() if name.startswith("learner.")})

    def on(self, device: torch.device) -> "PointModel":
        self.device = self.learner.move_to(device)
        return self

    def size(self, windows: Windows) -> Size:
        return self.learner.size(self.preprocessor.history(windows)[0])

    def attention(self, windows: Windows) -> Floats | None:
        return self.learner.attention(self.preprocessor.history(windows)[0])

    def _recursed(self, windows: Windows, horizon: int) -> Floats:
        history, scale = self.preprocessor.history(windows)
        parts = [self.learner.forecast(history)]
        while len(parts) * parts[0].shape[2] < horizon:
            history = history.followed_by(parts[-1].mean(1, dtype=np.float32))
            parts.append(self.learner.forecast(history))
        draws = np.concatenate(parts, 2)[:, :, :horizon]
        return self.preprocessor.to_kwh(draws.reshape(windows.size, -1), scale).reshape(draws.shape)

    def _point_and_spread(self, windows: Windows, horizon: int) -> tuple[Floats, Floats]:
        """Misses are measured against the draws' deviation if there are draws, else against the meter's scale."""
        draws = self.draws(windows, horizon)
        scale = windows.statistics[:, SCALE, None]
        return draws.mean(1), draws.std(1) + SMALLEST_SPREAD * scale if draws.shape[1] > 1 else scale

    def _calibrate(self, validation: Examples) -> None:
        point, spread = self._point_and_spread(validation.windows, MAX_HORIZON)
        most = MOST_CHANGE * validation.windows.statistics[:, SCALE, None]
        self._offsets = np.zeros((MAX_HORIZON, len(OUTPUTS)))
        for ahead, misses in enumerate(((validation.targets - point).clip(-most, most) / spread).T):
            known = misses[np.isfinite(misses)]
            if len(known) >= (FEWEST_MISSES if ahead else 1):
                self._offsets[ahead:] = known.mean(), *np.quantile(known, list(QUANTILES.values()))
