"""Each meter's closed hours: two weeks in full, a decaying weekly profile of everything older, and a day of weather."""

import numpy as np

from metercast.stream.arrays import Record
from metercast.stream.calendar import WEEK
from metercast.stream.jit import compiled
from metercast.stream.meters.layout import HISTORY_HOURS, WEATHER_HOURS, Rules

PROFILE_RATE = 0.3  # the weight of the newest week
NO_WEATHER = -32768


@compiled
def start_history(meter: Record, hour: int) -> None:
    meter.hours[:] = np.nan
    meter.profile[:] = np.nan
    meter.closed = hour - 1


@compiled
def rewind_history(meter: Record, hour: int) -> None:
    """Forget the hours from this one on."""
    for later in range(hour, min(meter.closed + 1, hour + HISTORY_HOURS)):
        set_hour(meter, later, np.nan, False)
    meter.closed = meter.origin = hour - 1


@compiled
def kwh_at(meter: Record, hour: int) -> float:
    """NaN where the hour is masked or outside the history."""
    return float(meter.hours[hour % HISTORY_HOURS]) if 0 <= meter.closed - hour < HISTORY_HOURS else np.nan


@compiled
def is_estimated(meter: Record, hour: int) -> bool:
    cell = hour % HISTORY_HOURS
    return bool(meter.estimated[cell >> 3] >> (cell & 7) & 1)


@compiled
def actual_at(meter: Record, hour: int) -> float:
    """NaN unless every reading of the hour was real: nothing may learn from a replacement."""
    return np.nan if is_estimated(meter, hour) else kwh_at(meter, hour)


@compiled
def set_hour(meter: Record, hour: int, kwh: float, estimated: bool) -> None:
    cell = hour % HISTORY_HOURS
    meter.hours[cell] = kwh
    meter.estimated[cell >> 3] = meter.estimated[cell >> 3] & ~(1 << (cell & 7)) | estimated << (cell & 7)


@compiled
def push_hour(meter: Record, rules: Rules) -> None:
    """Close one more hour, masked for now. The hour that it displaces joins the profile."""
    oldest = meter.closed + 1 - HISTORY_HOURS
    kwh = actual_at(meter, oldest)
    if not np.isnan(kwh):
        cell = (oldest + rules.shifts[meter.calendar, oldest]) % WEEK
        before = meter.profile[cell]
        meter.profile[cell] = kwh if np.isnan(before) else before + PROFILE_RATE * (kwh - before)
    meter.closed += 1
    set_hour(meter, meter.closed, np.nan, False)


@compiled
def open_weather(meter: Record, hour: int) -> None:
    for ago in range(min(abs(hour - meter.newest), WEATHER_HOURS)):
        meter.weather[:, (hour - ago) % WEATHER_HOURS] = NO_WEATHER


@compiled
def note_weather(meter: Record, reading: Record, hour: int) -> None:
    """Values that no weather station can measure are error codes, and count as not given."""
    if meter.newest - hour < WEATHER_HOURS:
        if -90 <= reading.temperature_c <= 60:
            meter.weather[0, hour % WEATHER_HOURS] = round(10 * reading.temperature_c)
        if 0 <= reading.humidity_pct <= 100:
            meter.weather[1, hour % WEATHER_HOURS] = round(10 * reading.humidity_pct)
