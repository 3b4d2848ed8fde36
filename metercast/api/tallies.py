"""Counting what became of a run's readings and of its meters, and what its forecasts rest on."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metercast.api.latest import origins_of
from metercast.reporter import Reporter
from metercast.stream.calendar import DAY, HOUR
from metercast.stream.ingest.apply import Receipt
from metercast.stream.readings import REJECTIONS, Outcome

FALLBACK_CAUSES = {  # by basis
    "short_history": "the meter had under a day of history",
    "flatline": "the meter's load had not changed for a day",
    "model_error": "the model failed",
}
MOST_NAMED_METERS = 5


class ReadingTally:
    def __init__(self) -> None:
        self._outcomes = np.zeros(len(Outcome), int)
        self.unconfirmed = 0  # readings that jumped in time alone
        self.gaps = 0
        self.outliers = 0

    def add(self, receipt: Receipt) -> None:
        self._outcomes += np.bincount(receipt.outcomes, minlength=len(Outcome))
        self.unconfirmed += len(receipt.discards)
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


class MeterTally:
    """Finds the meters that a run has no forecast for, or only an old one."""

    def __init__(self, meter_ids: Sequence[str]) -> None:
        self._count = len(meter_ids)
        self._without_forecast = pa.array(meter_ids, pa.string())

    def add(self, forecasts: pa.Table) -> None:
        if len(self._without_forecast):
            has_forecast = pc.is_in(self._without_forecast, forecasts["meter_id"])
            self._without_forecast = self._without_forecast.filter(pc.invert(has_forecast))

    def warn_of_missing(self, has_start: bool, reporter: Reporter) -> None:
        cause = "they have no complete hour"
        if has_start:
            cause += ", or end before --from"
        self._warn(self._without_forecast, "have no forecast", cause, reporter)

    def warn_of_early_ends(self, latest: pa.Table, reporter: Reporter) -> None:
        if len(latest):
            origins = origins_of(latest)
            early = latest["meter_id"].filter(origins <= origins.max() - DAY * HOUR).unique()
            self._warn(early, "end a day or more before the last", "their forecasts are for earlier hours", reporter)

    def _warn(self, meter_ids: pa.Array, finding: str, explanation: str, reporter: Reporter) -> None:
        if not len(meter_ids):
            return
        named = ", ".join(meter_ids.sort()[:MOST_NAMED_METERS].to_pylist())
        if len(meter_ids) > MOST_NAMED_METERS:
            named += ", …"
        reporter.warn(f"{len(meter_ids):,} of {self._count:,} meters {finding} ({named}): {explanation}")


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

    def warn_of_fallbacks(self, reporter: Reporter) -> None:
        reporter.warn(f"the {self.count:,} forecasts include {self.describe_fallbacks()}")


def count_warm_up(forecasts: pa.Table) -> int:
    """Count the forecasts of each meter's first day of history, for the meters that get beyond it."""
    meters = forecasts["meter_id"].combine_chunks().dictionary_encode()
    codes = meters.indices.to_numpy()
    rows = np.arange(len(forecasts))
    is_short = pc.equal(forecasts["basis"], "short_history").to_numpy()
    never = len(forecasts)
    first_warm_rows = np.full(len(meters.dictionary), never)
    np.minimum.at(first_warm_rows, codes[~is_short], rows[~is_short])
    ends = first_warm_rows[codes]
    return int(np.count_nonzero((rows < ends) & (ends < never)))
