"""The worker's Prometheus metrics. They count only what has been committed."""

import time
from collections import deque

import numpy as np

from metercast.consumers.messages.schema import UNREADABLE
from metercast.consumers.progress import Progress
from metercast.consumers.worker.transaction import Committed
from metercast.consumers.worker.worker import Checked
from metercast.models.online.drift import Drift
from metercast.monitoring.instruments import Instruments
from metercast.monitoring.live_scores import LiveScores
from metercast.settings import Settings
from metercast.stream.calendar import HOUR, Calendar
from metercast.stream.engine import FAILURES
from metercast.stream.forecasting.hourly import Basis
from metercast.stream.readings import REJECTIONS, Outcome

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 30, 120, 600)
MESSAGES = (1, 10, 100, 1000, 10_000, 100_000)
REASONS = [*UNREADABLE, "no_key", "wrong_key", "moved", "too_many_meters", *(each.name.lower() for each in REJECTIONS)]
RATE_CHECKS = 30  # that the status page's throughput spans: about a minute


class Metrics(Instruments):
    def __init__(self, settings: Settings, progress: Progress) -> None:
        super().__init__(progress)
        counter = self.counter
        gauge = self.gauge
        self._outcomes = [outcome.name.lower() for outcome in Outcome]
        bases = [basis.name.lower() for basis in Basis]
        self._readings = counter("readings", "Decoded readings, by what became of them", outcome=self._outcomes)
        self._rejected = counter("rejected_messages", "Messages sent to the rejected topic", reason=REASONS)
        self._replaced = counter("replaced_readings", "Readings replaced by a window average", cause=["gap", "outlier"])
        self._discarded = counter(
            "discarded_readings", "Held readings given up, as nothing confirmed or completed them"
        )
        self._bad_weather = counter("unusable_weather_messages", "Weather messages that were skipped")
        self._forecasts = counter("forecasts", "Forecasts published", basis=bases)
        self._failures = counter("model_failures", "Batches in which the model gave no forecast", cause=FAILURES)
        self._refusals = counter("refused_models", "New models or settings that were refused")
        self._drifts = counter("drifts", "Lasting rises of the fleet's error")
        self._restores = counter("restored_partitions", "Partitions whose state was read from the broker")
        self._expired = counter("expired_meters", "Meters forgotten after limits.idle_for without a message")
        self._meters = gauge("meters", "Meters in this worker's partitions")
        self._lacking = gauge("meters_without_forecast_ratio", "Their share with no forecast for an hour", "hour")
        self._lag = gauge("lag_messages", "Offsets not yet read in this worker's partitions")
        self._age = gauge("data_age_seconds", "Since the end of the median meter's newest whole hour")
        gauge("delivery_period_seconds", "How often the feed is said to deliver").set(
            settings.delivery_period.total_seconds()
        )
        self._stages = self.histogram("stage_seconds", "Time a transaction spent", SECONDS, "stage")
        self._latency = self.histogram("latency_seconds", "From a transaction's oldest message to its commit", SECONDS)
        self._sizes = self.histogram("batch_messages", "Messages in a transaction", MESSAGES)
        self._model = self.info("model", "The model being served")
        self._served = dict[str, str]()
        self._scores = LiveScores(self)
        self._drift = Drift()
        self._calendar = Calendar(settings.timezone)
        self._count = 0
        self._counts = deque([(time.monotonic(), 0)], RATE_CHECKS)

    def committed(self, work: Committed) -> None:
        step = work.step
        outcomes = np.concatenate([np.empty(0, np.uint8), *(receipt.outcomes for receipt in step.receipts)])
        self._count += len(outcomes)
        for outcome, count in zip(self._outcomes, np.bincount(outcomes, minlength=len(Outcome)).tolist(), strict=True):
            self._readings.labels(outcome).inc(count)
        self._replaced.labels("gap").inc(sum(receipt.gaps for receipt in step.receipts))
        self._replaced.labels("outlier").inc(sum(receipt.outliers for receipt in step.receipts))
        self._discarded.inc(sum(receipt.discarded for receipt in step.receipts))
        self._expired.inc(work.expired)
        for rejection in work.rejections:
            self._rejected.labels(rejection.reason).inc()
        for cause in step.failures:
            self._failures.labels(cause).inc()
        for basis in step.forecasts["basis"].value_counts().to_pylist() if step.tables else ():
            self._forecasts.labels(basis["values"]).inc(basis["counts"])
        for stage, seconds in work.seconds.items():
            self._stages.labels(stage).observe(seconds)
        if work.messages:
            self._sizes.observe(work.messages)
            self._latency.observe(max(time.time() - work.oldest_message_at, 0))
        for scores in step.scores:
            self._scores.add(scores)
            self._drift.add(scores)

    def checked(self, found: Checked) -> None:
        census = found.census
        self._lag.set(found.lag)
        self._meters.set(census.meters)
        closed_at = (census.closed_hour + 1) * HOUR + self._calendar.phase_s
        self._age.set(max(found.now - closed_at, 0) if census.closed_hour else 0)
        for hour, share in zip(("current", "coming"), census.without_forecast, strict=True):
            self._lacking.labels(hour).set(share)
        self._drifts.inc(self._drift.judge(found.read_until_hour, self._calendar.standard_shift))
        self._counts.append((time.monotonic(), self._count))

    def restored(self, partitions: int) -> None:
        self._restores.inc(partitions)

    def unusable_weather(self) -> None:
        self._bad_weather.inc()

    def model_refused(self) -> None:
        self._refusals.inc()

    def serving(self, model: str, device: str, shadow: str | None) -> bool:
        """Returns whether that is news."""
        before = self._served
        self._served = {"model": model, "device": device} | ({"shadow": shadow} if shadow else {})
        self._model.info(self._served)
        if before.get("shadow") != shadow:
            self._scores.forget_shadow()
        return before != self._served

    def summary(self) -> dict[str, object]:
        """For the status page."""
        (then, earlier) = self._counts[0]
        total = self.total
        figures = {
            "readings a second": f"{(self._count - earlier) / (time.monotonic() - then):,.1f}",
            "lag in messages": f"{total('lag_messages'):,.0f}",
            "meters": f"{total('meters'):,.0f}",
            "without a forecast": f"{total('meters_without_forecast_ratio', hour='current'):.1%}",
            "data age": f"{total('data_age_seconds') / HOUR:,.1f} h",
            "rejected messages": f"{total('rejected_messages_total'):,.0f}",
        }
        return {"figures": figures, "errors": self._scores.rows(), **self._served}
