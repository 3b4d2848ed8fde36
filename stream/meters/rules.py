"""The settings, in the form that compiled code can read."""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Floats, Ints
from metercast.stream.calendar import HOUR
from metercast.stream.jit import compiled
from metercast.stream.site import Site


class Rules(NamedTuple):
    phase_s: int  # Hours start this long after UTC's.
    shifts: Ints  # the local hour less the hour, by calendar and hour
    horizon: int
    correction_hours: int
    outlier_factor: float
    sentinels: Floats
    first_origin: int  # Earlier hours trigger no forecast.


def rules_of(site: Site, first_origin: int) -> Rules:
    cleaning = site.settings.cleaning
    return Rules(
        phase_s=site.calendar.phase_s,
        shifts=site.shifts,
        horizon=site.settings.horizon,
        correction_hours=cleaning.correction_hours,
        outlier_factor=float(cleaning.outlier_factor),
        sentinels=np.array(cleaning.sentinels, np.float64),
        first_origin=first_origin,
    )


@compiled
def hour_of(rules: Rules, seconds: int) -> int:
    return (seconds - rules.phase_s) // HOUR


@compiled
def start_of(rules: Rules, hour: int) -> int:
    return hour * HOUR + rules.phase_s
