"""The worker's Prometheus metrics. No label holds a meter id."""

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from consumers.progress import Progress
from consumers.transaction import Committed
from models.drift import Drift
from stream.engine import FAILURES, Scores
from stream.layout import KWH, Q10, Q50, Q90
from stream.readings import Outcome

MOST_SCALES = 100  # one flat meter that starts to move must not swamp the fleet's error


class Metrics:
    """Counts only what has been committed."""

    def __init__(self, model: str, device: str, progress: Progress) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Info("metercast_model", "The model being served", registry=registry).info({"model": model, "device": device})

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"metercast_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"metercast_{name}", meaning, registry=registry)

        self._readings = counter("readings", "Decoded readings, by what became of them", "outcome")
        self._rejected = counter("rejected_messages", "Messages sent to the rejected topic", "reason")
        self._replaced = counter("replaced_readings", "Readings replaced by a window average", "cause")
        self._discarded = counter("discarded_readings", "Held readings given up, as their stamp was not confirmed")
        self._forecasts = counter("forecasts", "Forecasts published", "basis")
        self._scored = counter("scored_forecasts", "Next-hour forecasts scored against real readings", "forecaster")
        self._error = counter(
            "scaled_error", "Their summed absolute error, in units of each meter's scale", "forecaster"
        )
        self._covered = counter("covered_forecasts", "Scored published forecasts whose actual lay from q10 to q90")
        self._energy = counter("scored_energy_kwh", "Absolute energy of scored hours, and misses of it", "part")
        self._drifts = counter("drifts", "Lasting rises of the fleet's error")
        self._restores = counter("restored_partitions", "Partitions whose state was read from the broker")
        self._meters = gauge("meters", "Meters in this worker's partitions")
        self._lag = gauge("lag_messages", "Offsets not yet read in this worker's partitions")
        self._seconds = Histogram("metercast_stage_seconds", "Time a transaction spent", ["stage"], registry=registry)
        self._expired = counter("expired_meters", "Meters forgotten after limits.idle_for without a message")
        self._bad_weather = counter("unusable_weather_messages", "Weather messages that were skipped")
        self._failures = counter("model_failures", "Batches in which the baselines stood in for the model", "cause")
        for cause in FAILURES:
            self._failures.labels(cause)  # so that the first failure shows as an increase
        gauge("ready", "Whether /readyz answers 200").set_function(lambda: progress.problem is None)
        self._drift = Drift()

    def committed(self, work: Committed) -> None:
        self._expired.inc(work.expired)
        for cause in work.step.failures:
            self._failures.labels(cause).inc()
        outcomes = np.concatenate([np.empty(0, np.uint8), *(receipt.outcomes for receipt in work.step.receipts)])
        for outcome, count in zip(Outcome, np.bincount(outcomes, minlength=len(Outcome)), strict=True):
            self._readings.labels(outcome.name.lower()).inc(count)
        self._replaced.labels("gap").inc(sum(receipt.gaps for receipt in work.step.receipts))
        self._replaced.labels("outlier").inc(sum(receipt.outliers for receipt in work.step.receipts))
        self._discarded.inc(sum(receipt.discarded for receipt in work.step.receipts))
        for rejection in work.rejections:
            self._rejected.labels(rejection.reason).inc()
        for basis in work.step.forecasts["basis"].value_counts().to_pylist():
            self._forecasts.labels(basis["values"]).inc(basis["counts"])
        for stage, seconds in work.seconds.items():
            self._seconds.labels(stage).observe(seconds)
        for scores in work.step.scores:
            self._score(scores)

    def restored(self, partitions: int) -> None:
        self._restores.inc(partitions)

    def unusable_weather(self) -> None:
        self._bad_weather.inc()

    def checked(self, lag: int, meters: int) -> None:
        self._lag.set(lag)
        self._meters.set(meters)

    def _score(self, scores: Scores) -> None:
        # Only hours that the network forecast, so that the errors compare.
        served = np.isfinite(scores.medians["network"])
        actual, published = scores.actual[served].astype(float), scores.published[served]
        for name, median in {"published": scores.published[:, Q50], **scores.medians}.items():
            errors = np.minimum(np.abs(median[served] - actual) / scores.scale[served], MOST_SCALES)
            self._scored.labels(name).inc(np.isfinite(errors).sum())
            self._error.labels(name).inc(np.nansum(errors))
        self._covered.inc(((published[:, Q10] <= actual) & (actual <= published[:, Q90])).sum())
        excess = published[:, KWH] - actual
        for part, kwh in {"actual": np.abs(actual), "over": excess.clip(0), "under": (-excess).clip(0)}.items():
            self._energy.labels(part).inc(kwh.sum())
        self._drifts.inc(self._drift.update(scores))
