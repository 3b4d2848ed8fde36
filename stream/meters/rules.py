"""The settings, in the form that compiled code can read."""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Floats, Ints
from metercast.stream.calendar import HOUR
from metercast.stream.jit import compiled
from metercast.stream.site import Site

# A meter that has no value often sends the largest or smallest number that its field holds.
INTEGER_LIMITS = [limit for bits in (16, 24, 32) for limit in (2**bits - 1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1)))]
UNITS = (1e-3, 1.0, 1e3)  # Wh, kWh and MWh, or W, kW and MW


class Rules(NamedTuple):
    phase_s: int  # Hours start this long after UTC's.
    shifts: Ints  # the local hour less the hour, by calendar and hour
    horizon: int
    correction_hours: int
    outlier_factor: float
    error_codes: Floats  # in kWh or kW, from the smallest in size to the largest
    first_origin: int  # Earlier hours trigger no forecast.


def rules_of(site: Site, first_origin: int) -> Rules:
    cleaning = site.settings.cleaning
    return Rules(
        phase_s=site.calendar.phase_s,
        shifts=site.shifts,
        horizon=site.settings.horizon,
        correction_hours=cleaning.correction_hours,
        outlier_factor=float(cleaning.outlier_factor),
        error_codes=_in_each_unit([*INTEGER_LIMITS, *cleaning.sentinels]),
        first_origin=first_origin,
    )


def _in_each_unit(codes: list[float]) -> Floats:
    return np.array(sorted(np.outer(codes, UNITS).ravel(), key=abs))


@compiled
def hour_of(rules: Rules, seconds: int) -> int:
    return (seconds - rules.phase_s) // HOUR


@compiled
def start_of(rules: Rules, hour: int) -> int:
    return hour * HOUR + rules.phase_s
