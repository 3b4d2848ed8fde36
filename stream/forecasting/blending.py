"""From the model's output to the published forecast, and each meter's learning from how the last one turned out.

The next hour is blended with the baselines by the meter's recent errors, and its interval and expected energy are
calibrated on the meter's recent misses. Later hours are published as the model gives them.
"""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Floats, Record, Records
from metercast.stream.calendar import DAY
from metercast.stream.forecasting.features import DEVIATION, KNOWN_HOURS, LOWEST, SCALE
from metercast.stream.jit import compiled, kernel
from metercast.stream.meters.layout import KWH, Q10, Q50, Q90
from metercast.stream.windows import Windows

# The figures below were chosen on the weeks before each public fleet's scored hours.
ERROR_RATE = 1 / 12  # errors are remembered for about half a day
BASELINE_PRIOR = 0.01  # the weight of a baseline that has been as good as the model
SHARPNESS = 5.0  # weights fall with this power of the error, once the memory of errors is full

TAIL = 0.1  # the share of hours that belongs below q10, and above q90
WIDENING_RATE = 0.02
MOST_WIDENING = 1.0  # as a logarithm, either way
HIT_SOFTNESS = 0.05  # of the interval: a hard hit test would let rounding change later forecasts
BIAS_RATE = 1 / 300
MOST_MISS = 20.0  # scales: one freak hour must not shift the expected energy for days

FALLBACK_SCALES = 1.5  # half the width of a fallback's interval
FLAT_SCALES = 0.02  # and of a flat meter's


class Blend(NamedTuple):
    """The arrays of one batch. The kernel turns `forecasts` from the model's into those to publish."""

    forecasts: Floats  # (n, horizon, OUTPUTS); NaN where the model gave none
    baselines: Floats  # (n, horizon, BASELINES)
    scored: Floats  # (n, OUTPUTS + 1 + BASELINES): what had been forecast for `outcome`, or NaN


@kernel
def blend(meters: Records, windows: Windows, batch: Blend, use_baselines: bool, calibrate: bool) -> None:
    for index in range(len(windows.row)):
        meter = meters[windows.row[index]]
        statistics = windows.statistics[index]
        forecasts = batch.forecasts[index]
        baselines = batch.baselines[index]
        scored = batch.scored[index]
        scale = float(statistics[SCALE])
        scored[:] = np.nan
        if meter.pending_hour == windows.outcome_hour[index] and not np.isnan(windows.outcome[index]):
            _copy(meter.pending, scored)
            _copy(meter.pending_experts, scored[len(meter.pending) :])
            _learn(meter, float(windows.outcome[index]), scale)

        meter.pending_hour = windows.origin[index] + 1
        meter.pending_experts[0] = forecasts[0, Q50]
        _copy(baselines[0], meter.pending_experts[1:])
        if not np.isnan(forecasts[0, Q50]):
            shift = _mixture(meter) - forecasts[0, Q50] if use_baselines else 0.0
            _adjust(meter, forecasts[0], shift, scale, calibrate)
        _finish(forecasts, baselines, statistics, _mixture(meter) if np.isnan(forecasts[0, Q50]) else 0.0)
        _copy(forecasts[0], meter.pending)


@kernel
def finish_later_hours(windows: Windows, forecasts: Floats, baselines: Floats) -> None:
    """For forecasts by the wall clock, which never include the next hour and teach nothing."""
    for index in range(len(windows.row)):
        _finish(forecasts[index], baselines[index], windows.statistics[index], baselines[index, 0, 0])


@compiled
def _copy(source: Floats, target: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@compiled
def _learn(meter: Record, actual: float, scale: float) -> None:
    if np.isnan(meter.pending_experts[0]):  # a fallback says nothing about the model
        return
    meter.scored += 1 - ERROR_RATE * meter.scored
    for expert in range(len(meter.errors)):
        miss = min(abs(actual - meter.pending_experts[expert]) / scale, MOST_MISS)
        meter.errors[expert] += (miss - meter.errors[expert]) / meter.scored
    lower = meter.pending[Q10]
    upper = meter.pending[Q90]
    softness = HIT_SOFTNESS * max(upper - lower, 0.1 * scale)
    below = _ramp(0.5 + (lower - actual) / softness)
    above = _ramp(0.5 + (actual - upper) / softness)
    if actual >= 0:  # a q10 that is held at zero has no room to widen, and an actual of zero is inside it
        below *= _ramp(abs(lower) / softness)
    for side, missed in enumerate((below, above)):
        widening = meter.widening[side] + WIDENING_RATE * (missed - TAIL)
        meter.widening[side] = min(max(widening, -MOST_WIDENING), MOST_WIDENING)
    meter.bias += BIAS_RATE * min(max((actual - meter.pending[KWH]) / scale, -MOST_MISS), MOST_MISS)


@compiled
def _ramp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@compiled
def _mixture(meter: Record) -> float:
    """The pending medians, weighted by their recent errors. The model is left out if it gave none."""
    power = SHARPNESS * meter.scored * ERROR_RATE
    total = 0.0
    weights = 0.0
    for expert in range(len(meter.errors)):
        if not np.isnan(meter.pending_experts[expert]):
            weight = (BASELINE_PRIOR if expert else 1.0) * (meter.errors[expert] + 0.01) ** -power
            total = total + weight * meter.pending_experts[expert]
            weights = weights + weight
    return total / weights


@compiled
def _adjust(meter: Record, forecast: Floats, shift: float, scale: float, calibrate: bool) -> None:
    below = float(forecast[Q50] - forecast[Q10])
    above = float(forecast[Q90] - forecast[Q50])
    if calibrate:
        below = below * np.exp(meter.widening[0])
        above = above * np.exp(meter.widening[1])
        forecast[KWH] += meter.bias * scale
    forecast[KWH] += shift
    forecast[Q50] += shift
    forecast[Q10], forecast[Q90] = forecast[Q50] - below, forecast[Q50] + above


@compiled
def _finish(forecasts: Floats, baselines: Floats, statistics: Floats, next_median: float) -> None:
    """Fall back for the hours that the model gave nothing for."""
    # With an hour or two of history, the load itself is the only hint of how much it varies.
    scale = max(statistics[SCALE], abs(baselines[0, 0]) / statistics[KNOWN_HOURS] ** 2)
    is_flat = statistics[DEVIATION] == 0 and statistics[KNOWN_HOURS] >= DAY
    for ahead, forecast in enumerate(forecasts):
        if np.isnan(forecast[Q50]):
            median = baselines[0, 0] if is_flat else baselines[ahead, -1] if ahead else next_median
            spread = scale * (FLAT_SCALES if is_flat else FALLBACK_SCALES) * np.sqrt(min(ahead + 1, 4))
            forecast[KWH] = forecast[Q50] = median
            forecast[Q10] = median - spread
            forecast[Q90] = median + spread
        if statistics[LOWEST] >= 0:  # a meter that has not exported is not forecast to
            for output in range(len(forecast)):
                forecast[output] = max(forecast[output], 0)
