"""The drift signal: river's ADWIN on the fleet's hourly error, against what is usual for that hour."""

import math
from collections import deque

import numpy as np
from river import drift

from metercast.stream.calendar import DAY, WEEK
from metercast.stream.engine import Scores
from metercast.stream.meters.layout import Q50

# Chosen on the weeks before each public fleet's scored hours.
MOST_SCALES = 5
USUAL_RATE = 0.15  # the weight of the newest day in an hour's usual error
RECENT_HOURS, SMALLEST_RISE = 18, 1.4  # a large fleet shows even slight changes beyond doubt
GAIN = 10  # ADWIN's bound has a fixed term, which would hide changes of the logarithm's own size
MOST_OPEN_HOURS = 10 * 8760


class Drift:
    def __init__(self) -> None:
        self._detector = drift.ADWIN(clock=1, max_buckets=32)
        self._open: dict[int, tuple[float, int]] = {}  # summed error and count, by hour
        self._usual: dict[tuple[bool, int], tuple[float, int]] = {}  # mean log error and count, by weekend and hour
        self._recent: deque[float] = deque(maxlen=RECENT_HOURS)
        self._judged = self._changed_at = self._quiet_until = 0

    def add(self, scores: Scores) -> None:
        errors = np.minimum(np.abs(scores.actual - scores.published[:, Q50]) / scores.scale, MOST_SCALES)
        hours, groups, counts = np.unique(scores.hour, return_inverse=True, return_counts=True)
        for hour, total, count in zip(hours.tolist(), np.bincount(groups, errors), counts, strict=True):
            if hour > self._judged and (hour in self._open or len(self._open) < MOST_OPEN_HOURS):
                old_total, old_count = self._open.get(hour, (0, 0))
                self._open[hour] = old_total + total, old_count + count

    def judge(self, until: int, shift: int = 0) -> int:
        """How many lasting rises the hours before `until` reveal. Most meters must have passed it."""
        rises = 0
        for hour in sorted(hour for hour in self._open if hour < until):
            total, count = self._open.pop(hour)
            self._judged, rises = hour, rises + self._rises(hour + shift, math.log(total / count + 0.05))
        return rises

    def _rises(self, local_hour: int, error: float) -> bool:
        kind = (local_hour // DAY + 3) % 7 >= 5, local_hour % DAY
        usual, days = self._usual.get(kind, (error, 0))
        self._usual[kind] = usual + max(USUAL_RATE, 1 / (days + 1)) * (error - usual), days + 1
        if days < 2:
            return False
        self._recent.append(error - usual)
        self._detector.update(GAIN * (error - usual))
        if self._detector.drift_detected:
            self._changed_at = local_hour
        is_large = sum(self._recent) / RECENT_HOURS > math.log(SMALLEST_RISE)
        if is_large and local_hour < self._changed_at + RECENT_HOURS and local_hour >= self._quiet_until:
            self._quiet_until = local_hour + WEEK  # one change is reported once
            return True
        return False
