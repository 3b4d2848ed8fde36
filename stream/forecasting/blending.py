"""From the model's output to the published forecast, and each meter's learning from how the last one turned out.

The next hour is blended with the baselines by the meter's recent errors, and its interval and expected energy are
calibrated on the meter's recent misses. Later hours are published as the model gives them.
"""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Floats
from metercast.stream.forecasting.fallbacks import complete_forecasts
from metercast.stream.forecasting.features import SCALE
from metercast.stream.jit import compiled, kernel
from metercast.stream.meters.layout import EXPERTS, KWH, NEVER, Q10, Q50, Q90, MeterState
from metercast.stream.structs import Array
from metercast.stream.windows import Windows

NETWORK = EXPERTS.index("network")  # The baselines follow it.
LOWER, UPPER = range(2)  # half of the interval

# The figures below were chosen on the weeks before each public fleet's scored hours.
ERROR_RATE = 1 / 12  # Errors are remembered for about half a day.
BASELINE_PRIOR = 0.01  # the weight of a baseline that has been as good as the network
SHARPNESS = 5.0  # Weights fall with this power of the error, once the memory of errors is full.
ERROR_FLOOR = 0.01  # This many scales are added to each error, so that a perfect expert has a finite weight.

TAIL = 0.1  # the share of hours that belongs below q10, and above q90
WIDENING_RATE = 0.02
MOST_WIDENING = 1.0  # as a logarithm, either way
HIT_SOFTNESS = 0.05  # of the interval's width. With a hard test for a hit, rounding would change later forecasts.
SMALLEST_WIDTH = 0.1  # in scales, for that softness
BIAS_RATE = 1 / 300
SCALE_LEAP = 3.0
MOST_MISS = 20.0  # in scales. One freak hour must not shift the expected energy for days.


class BlendBatch(NamedTuple):
    """The arrays of a batch of windows. `blend` changes the forecasts in place, and fills in the last two."""

    forecasts: Floats  # (n, horizon, OUTPUTS); NaN where the model gave none
    baselines: Floats  # (n, horizon, BASELINES)
    scored: Floats  # (n, OUTPUTS): what had been published for each window's `outcome`, or NaN
    scored_experts: Floats  # (n, EXPERTS): their medians for the same hour

    def take(self, rows: slice) -> "BlendBatch":
        return BlendBatch._make(column[rows] for column in self)


@kernel
def blend(meters: Array[MeterState], windows: Windows, batch: BlendBatch, use_baselines: bool, calibrate: bool) -> None:
    """Go through the windows in order. Each scores its meter's previous forecast, and then adjusts its own."""
    for index in range(len(windows.row)):
        meter = meters[windows.row[index]]
        statistics = windows.statistics[index]
        scale = float(statistics[SCALE])
        if meter.blend.pending_hour == windows.outcome_hour[index] and not np.isnan(windows.outcome[index]):
            _copy(meter.blend.pending, batch.scored[index])
            _copy(meter.blend.pending_experts, batch.scored_experts[index])
            _learn(meter, float(windows.outcome[index]), scale)
        else:
            batch.scored[index] = np.nan
            batch.scored_experts[index] = np.nan

        _follow_scale(meter, scale)
        next_hour = batch.forecasts[index, 0]
        meter.blend.pending_hour = windows.origin[index] + 1
        meter.blend.pending_experts[NETWORK] = next_hour[Q50]
        _copy(batch.baselines[index, 0], meter.blend.pending_experts[NETWORK + 1 :])
        mixed_kwh = _mix_experts(meter)
        if not np.isnan(next_hour[Q50]):
            _adjust(meter, next_hour, mixed_kwh - next_hour[Q50] if use_baselines else 0.0, scale, calibrate)
        complete_forecasts(batch.forecasts[index], batch.baselines[index], statistics, mixed_kwh)
        _copy(next_hour, meter.blend.pending)


@compiled
def drop_pending(meter: MeterState) -> None:
    """Keep the meter's last forecast from being scored and learnt from."""
    meter.blend.pending_hour = NEVER


@compiled
def _learn(meter: MeterState, actual: float, scale: float) -> None:
    """Update the experts' errors, the widening and the bias with how the pending forecast turned out."""
    learnt = meter.blend
    if np.isnan(learnt.pending_experts[NETWORK]):  # A fallback says nothing about the network.
        return
    learnt.scored_hours += 1 - ERROR_RATE * learnt.scored_hours
    for expert in range(len(EXPERTS)):
        miss = min(abs(actual - learnt.pending_experts[expert]) / scale, MOST_MISS)
        learnt.errors[expert] += (miss - learnt.errors[expert]) / learnt.scored_hours

    lower = learnt.pending[Q10]
    upper = learnt.pending[Q90]
    softness = HIT_SOFTNESS * max(upper - lower, SMALLEST_WIDTH * scale)
    fell_below = _clip(0.5 + (lower - actual) / softness, 0.0, 1.0)
    fell_above = _clip(0.5 + (actual - upper) / softness, 0.0, 1.0)
    if actual >= 0:  # A q10 that is held at zero has no room to widen, and an actual of zero is inside it.
        fell_below *= _clip(abs(lower) / softness, 0.0, 1.0)
    for half, missed in ((LOWER, fell_below), (UPPER, fell_above)):
        widening = learnt.widening[half] + WIDENING_RATE * (missed - TAIL)
        learnt.widening[half] = _clip(widening, -MOST_WIDENING, MOST_WIDENING)

    learnt.bias += BIAS_RATE * _clip((actual - learnt.pending[KWH]) / scale, -MOST_MISS, MOST_MISS)


@compiled
def _follow_scale(meter: MeterState, scale: float) -> None:
    """Forget the calibration when the scale leaps, as it does when a fault begins or ends. It would last for weeks."""
    learnt = meter.blend
    if not learnt.scale:
        learnt.scale = scale
    elif 1 / SCALE_LEAP < scale / learnt.scale < SCALE_LEAP:
        learnt.scale += BIAS_RATE * (scale - learnt.scale)
    else:
        learnt.scale = scale
        learnt.widening[:] = 0
        learnt.bias = 0


@compiled
def _mix_experts(meter: MeterState) -> float:
    """Return the mean of the pending medians, weighted by their recent errors. A network that gave none is left out."""
    learnt = meter.blend
    power = SHARPNESS * learnt.scored_hours * ERROR_RATE
    total = weights = 0.0
    for expert in range(len(EXPERTS)):
        if not np.isnan(learnt.pending_experts[expert]):
            prior = 1.0 if expert == NETWORK else BASELINE_PRIOR
            weight = prior * (learnt.errors[expert] + ERROR_FLOOR) ** -power
            total += weight * learnt.pending_experts[expert]
            weights += weight
    return total / weights


@compiled
def _adjust(meter: MeterState, forecast: Floats, shift_kwh: float, scale: float, calibrate: bool) -> None:
    """Shift a forecast, and give it the meter's widening and bias."""
    below = float(forecast[Q50] - forecast[Q10])
    above = float(forecast[Q90] - forecast[Q50])
    if calibrate:
        below *= np.exp(meter.blend.widening[LOWER])
        above *= np.exp(meter.blend.widening[UPPER])
        forecast[KWH] += meter.blend.bias * scale
    forecast[KWH] += shift_kwh
    forecast[Q50] += shift_kwh
    forecast[Q10] = forecast[Q50] - below
    forecast[Q90] = forecast[Q50] + above


@compiled
def _clip(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)


@compiled
def _copy(source: Floats, target: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]
