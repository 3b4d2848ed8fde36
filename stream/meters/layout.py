"""What is kept for each meter. These records are also the stored format: see `stream.journal`."""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Floats, Ints
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.readings import CHANNELS, READING

HISTORY_HOURS = 2 * WEEK
WEATHER_HOURS = DAY + 1  # the open hour too
MAX_HELD = 3
NEVER_SWEPT = 255  # as a reach
BASELINES = ("last_hour", "yesterday", "last_week", "week_median", "profile")
OUTPUTS = ("kwh", "q10", "q50", "q90")
KWH, Q10, Q50, Q90 = range(len(OUTPUTS))

METER = np.dtype(
    [
        # Admission
        ("held", READING, (MAX_HELD,)),
        ("last_start", "<i8"),  # the latest stamp offered, accepted or not
        ("learnt_interval_s", "<i2"),
        ("step_s", "<i2"),  # between the latest two stamps
        ("step_count", "u1"),  # how often in a row
        ("held_count", "u1"),
        ("jumped_from", "<i4"),  # the hours either side of the latest jump in time; the first reading is one from 0
        ("jumped_to", "<i4"),
        ("muted", "<i4", (4, 2)),  # spans of hours that were forecast from before the meter went back; latest first
        # Received readings: a ring of slots in the store's pages
        ("first_page", "<i4"),
        ("page_count", "<i4"),
        ("slots_per_hour", "<i4"),  # 0 until the first reading
        ("newest", "<i4"),  # the hour of the newest reading
        # History
        ("closed", "<i4"),  # the newest closed hour
        ("origin", "<i4"),  # the newest hour that a forecast was made from
        ("hours", "<f4", (HISTORY_HOURS,)),  # kWh by hour, a ring; NaN where masked
        ("profile", "<f4", (WEEK,)),  # decaying mean of the hours that left the ring, by local hour of the week
        ("weather", "<i2", (2, WEATHER_HOURS)),  # tenths of a degree and of a percent, a ring
        ("estimated", "u1", (HISTORY_HOURS // 8,)),  # a bit for each of `hours`
        # Blending
        ("pending_hour", "<i4"),  # the target of the forecast that waits to be scored
        ("pending", "<f4", (len(OUTPUTS),)),  # as published
        ("pending_experts", "<f4", (1 + len(BASELINES),)),  # the model's median, then the baselines
        ("errors", "<f4", (1 + len(BASELINES),)),  # their decaying absolute errors
        ("scored", "<f4"),  # the decaying count of hours in `errors`
        ("widening", "<f4", (2,)),  # log of the factors on the interval's lower and upper half
        ("bias", "<f4"),
        # The wall clock
        ("seen_day", "<i4"),  # on which a worker last read a message of the meter
        ("late_hour", "<i4"),  # the last that a sweep found it behind for; 0 before its first sweep
        ("reach", "u1"),  # the highest horizon published from `origin`
        # Registers, power samples and channels: a log in the store's pages
        ("kinds", "u1", (len(CHANNELS),)),
        ("heard", "<i4", (len(CHANNELS),)),  # the newest hour with a value of that kind
        ("log_page", "<i4"),
        ("log_pages", "<i4"),
        ("log_count", "<i4"),
        # An hour that is too old for the ring, while its readings come in
        ("filling_hour", "<i4"),
        ("filling_kwh", "<f4"),
        ("filling_minutes", "<i8"),  # a bit for each
        # Whether its energy only ever rises, as a register's total does
        ("record_kwh", "<f4"),
        ("rising_from_kwh", "<f4"),
        ("rising_from", "<i4"),
        ("records", "u1"),
        # From the meters table, set anew before each use
        ("multiplier", "<f8"),
        ("calendar", "<i4"),
        ("station", "<i4"),
    ],
    align=True,
)

METER_DEFAULTS = np.zeros(1, METER)  # what a meter that was stored without a field gets

SLOT = np.dtype([("kwh", "<f4"), ("flags", "u1")])
PAGE_SLOTS = 16
ENTRY = np.dtype(
    [("value", "<f8"), ("start", "<u4"), ("interval_s", "<i2"), ("channel", "u1"), ("estimated", "?")], align=True
)
PAGE_ENTRIES = PAGE_SLOTS * SLOT.itemsize // ENTRY.itemsize

# A slot's flags. The first three describe what was received; FAULTY is the verdict of cleaning.
RECEIVED = 1
ESTIMATE = 2
SENTINEL = 4
FAULTY = 8


class Rules(NamedTuple):
    """The settings that kernels need."""

    phase_s: int
    shifts: Ints  # by calendar and hour
    horizon: int
    correction_hours: int
    outlier_factor: float
    sentinels: Floats
    first_origin: int  # earlier hours trigger nothing
