"""Counting what became of a run's readings, and what its forecasts rest on."""

from collections import Counter

import numpy as np
import pyarrow as pa

from metercast.reporter import Reporter
from metercast.stream.ingest.apply import Receipt
from metercast.stream.readings import REJECTIONS, Outcome

FALLBACK_CAUSES = {  # by basis
    "short_history": "the meter had under a day of history",
    "flatline": "the meter's load had not changed for a day",
    "model_error": "the model failed",
}


class ReadingTally:
    def __init__(self) -> None:
        self._outcomes = np.zeros(len(Outcome), int)
        self.unconfirmed = 0  # readings that jumped in time alone
        self.gaps = 0
        self.outliers = 0

    def add(self, receipt: Receipt) -> None:
        self._outcomes += np.bincount(receipt.outcomes, minlength=len(Outcome))
        self.unconfirmed += receipt.discarded
        self.gaps += receipt.gaps
        self.outliers += receipt.outliers

    def rejections(self) -> dict[Outcome, int]:
        """Return the number of readings for each cause of rejection that occurred."""
        return {outcome: int(self._outcomes[outcome]) for outcome in REJECTIONS if self._outcomes[outcome]}

    def cause_of_most_rejections(self) -> str | None:
        """Return the cause for which more than half of all readings were rejected, if there is one."""
        half = self._outcomes.sum() / 2
        return next((REJECTIONS[outcome] for outcome, count in self.rejections().items() if count > half), None)

    def warn_of_unused(self, reporter: Reporter) -> None:
        for outcome, count in self.rejections().items():
            reporter.warn(f"{count:,} readings were not used: {REJECTIONS[outcome]}")
        if self.unconfirmed:
            cause = "no second reading confirmed their jump in time"
            reporter.warn(f"{self.unconfirmed:,} readings were not used: {cause}")


class ForecastTally:
    def __init__(self) -> None:
        self.by_basis = Counter[str]()

    def add(self, forecasts: pa.Table) -> None:
        for entry in forecasts["basis"].value_counts().to_pylist():
            self.by_basis[entry["values"]] += entry["counts"]

    @property
    def count(self) -> int:
        return self.by_basis.total()

    @property
    def fallbacks(self) -> int:
        return self.count - self.by_basis["model"]

    def describe_fallbacks(self) -> str:
        """Say how many forecasts the baselines made in the model's place, and why."""
        if not self.fallbacks:
            return "no fallbacks"
        causes = [
            f"{self.by_basis[basis]:,} {basis}: {cause}"
            for basis, cause in FALLBACK_CAUSES.items()
            if self.by_basis[basis]
        ]
        return f"{self.fallbacks:,} fallbacks to the baselines ({'; '.join(causes)})"
