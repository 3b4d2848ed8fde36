"""The drift signal: river's ADWIN on the fleet's scaled error, hour by hour."""

import numpy as np
from river import drift

from stream.engine import Scores
from stream.layout import Q50

OPEN_HOURS = 6  # meters report out of step, so an hour is judged only when this many others have begun
MOST_SCALES = 5
YEAR = 8760


class Drift:
    def __init__(self) -> None:
        self._detector = drift.ADWIN(clock=1)
        self._open: dict[int, tuple[float, int]] = {}  # summed error and count, by hour
        self._judged = 0

    def update(self, scores: Scores) -> int:
        """Returns how many lasting rises of the error these scores revealed."""
        errors = np.minimum(np.abs(scores.actual - scores.published[:, Q50]) / scores.scale, MOST_SCALES)
        hours, groups, counts = np.unique(scores.hour, return_inverse=True, return_counts=True)
        for hour, total, count in zip(hours.tolist(), np.bincount(groups, errors), counts, strict=True):
            if 0 <= self._judged - hour < YEAR:  # a partition that is catching up goes over the same hours again
                continue
            old_total, old_count = self._open.get(hour, (0, 0))
            self._open[hour] = old_total + total, old_count + count
        rises = 0
        for hour in sorted(self._open)[:-OPEN_HOURS]:
            (total, count), before = self._open.pop(hour), self._detector.estimation
            self._detector.update(total / count)
            self._judged = hour
            rises += self._detector.drift_detected and self._detector.estimation > before
        return rises
