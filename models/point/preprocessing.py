"""From windows in kWh to a `History` on a model's scale, and back. Every figure is fitted on training data alone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from metercast.models.point.history import CONTEXT, History, Sample
from metercast.models.point.power import POWERS, best_exponent
from metercast.models.point.repairs import filled, interpolated, sigma_tested
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.examples import Examples
from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.errors import InputError
from metercast.stream.windows import HOLIDAY_DAYS, Windows

MOST_WIDTHS = 20  # from the centre: beyond this lies only the first move of a flat meter
SMALLEST_WIDTH = 1e-4
SMALLEST_WIDTH_SHARE = 2e-3
CHUNK = 16_384  # examples prepared at once, which bounds the temporary arrays


class Fitted(NamedTuple):
    """Of the training load, in kWh."""

    lowest: float
    highest: float
    cap: float
    unit: float  # the load is divided by it before a power transform
    exponent: float


class Scale(NamedTuple):
    centre: Floats  # (n, 1); NaN for a meter that the preprocessing cannot represent
    width: Floats


@dataclass(frozen=True)
class Preprocessor:
    settings: PreprocessingSettings
    load: Fitted
    context_range: Floats

    @classmethod
    def fit(cls, settings: PreprocessingSettings, training: Examples) -> "Preprocessor":
        kwh = training.targets[:, 0].astype(float)
        if settings.power == "box-cox" and kwh.min() <= 0:
            raise InputError(
                "preprocessing.power: box-cox needs positive load, and this has zero or export; use yeo-johnson"
            )
        cap = kwh.mean() + settings.cap_sigmas * kwh.std() if settings.cap_sigmas else np.inf
        kwh, unit = np.minimum(kwh, cap), float(np.abs(kwh).mean()) or 1.0
        exponent = best_exponent(settings.power, kwh / unit) if settings.power else 1.0
        context = _history(training.windows, training.targets, np.empty(0)).raw_context(np.zeros(1, int))[:, 0]
        context[:, np.isnan(context).all(0)] = 0
        context_range = np.stack([reduce(context, 0) for reduce in (np.nanmin, np.nanmean, np.nanmax)])
        return cls(settings, Fitted(kwh.min(), kwh.max(), cap, unit, exponent), context_range.reshape(3, len(CONTEXT)))

    def history(self, windows: Windows) -> tuple[History, Scale]:
        hours = filled(windows.load)
        if self.settings.sigma_test:
            hours = sigma_tested(hours, self.settings.sigma_test)
        transformed = self._transformed(hours)
        scale = self._scale(hours, transformed)
        return _history(windows, _scaled(transformed, scale), self.context_range), scale

    def sample(self, examples: Examples, is_training: bool) -> Sample:
        load = np.empty((examples.size, 2 * WEEK), np.float32)
        targets = np.empty_like(examples.targets)
        for first in range(0, examples.size, CHUNK):
            rows = slice(first, first + CHUNK)
            windows, kwh = examples.take(rows)
            if is_training and self.settings.interpolate:
                # Inputs and targets apart, or the first target would show in a missing last hour.
                hours = interpolated(windows.load[:, WEEK:], windows.actuals())
                windows = windows._replace(load=np.hstack([windows.load[:, :WEEK], hours]))
                kwh = interpolated(kwh, kwh)
            history, scale = self.history(windows)
            load[rows] = history.load
            targets[rows] = np.where(np.isnan(kwh + scale.centre), np.nan, _scaled(self._transformed(kwh), scale))
        sample = Sample(_history(examples.windows, load, self.context_range), targets)
        return sample.take(~np.isnan(targets[:, 0])) if np.isnan(targets[:, 0]).any() else sample

    def to_kwh(self, scaled: Floats, scale: Scale) -> Floats:
        """`scaled` has a row for each window."""
        transformed: Floats = scale.centre + scale.width * scaled
        if not self.settings.power:
            return transformed
        # An inverse has no value past some bound, so forecasts stay within reach of the training range.
        lowest = self.load.lowest
        highest = self.load.highest
        reach = np.array([min(lowest / 2, 2 * lowest), max(highest / 2, 2 * highest)])
        within = transformed.clip(*replace(self, load=self.load._replace(cap=np.inf))._transformed(reach))
        return POWERS[self.settings.power].inverse(within, self.load.exponent) * self.load.unit

    def _transformed(self, kwh: Floats) -> Floats:
        floor = self.load.lowest / 2 if self.settings.power == "box-cox" else -np.inf
        capped: Floats = kwh.astype(float).clip(floor, self.load.cap)
        power = self.settings.power
        return POWERS[power].forward(capped / self.load.unit, self.load.exponent) if power else capped

    def _scale(self, hours: Floats, transformed: Floats) -> Scale:
        mean = transformed.mean(1, keepdims=True)
        if self.settings.scaling == "window":
            centre = mean
            width = transformed.std(1, keepdims=True)
        else:
            lowest, highest = self._transformed(np.array([self.load.lowest, self.load.highest]))
            centre = np.full_like(mean, lowest)
            width = np.full_like(mean, highest - lowest)
        width = np.maximum(width, np.maximum(SMALLEST_WIDTH, SMALLEST_WIDTH_SHARE * np.abs(centre)))
        return Scale(np.where(self._is_foreign(hours), np.nan, centre), width)

    def _is_foreign(self, hours: Floats) -> Floats:
        """A meter unlike any that the figures were fitted on. The baselines serve it better than a clipped guess."""
        fitted = self.load
        settings = self.settings
        mean = hours.mean(1, keepdims=True)
        is_foreign = mean > fitted.cap
        if settings.power or settings.scaling == "min-max":
            margin = (fitted.highest - fitted.lowest) / 2 + SMALLEST_WIDTH
            is_foreign |= (mean < fitted.lowest - margin) | (mean > fitted.highest + margin)
        if settings.power == "box-cox":
            is_foreign |= hours.min(1, keepdims=True) < 0
        return is_foreign  # type: ignore[no-any-return]


def _scaled(transformed: Floats, scale: Scale) -> Floats:
    scaled = (transformed - np.nan_to_num(scale.centre)) / scale.width
    return np.clip(scaled, -MOST_WIDTHS, MOST_WIDTHS).astype(np.float32)


def _history(windows: Windows, load: Floats, context_range: Floats) -> History:
    holidays_from = windows.local_hour // DAY + HOLIDAY_DAYS[0]
    return History(
        load, windows.weather, windows.local_hour, windows.holidays, holidays_from, windows.row, context_range
    )
