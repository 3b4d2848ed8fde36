"""A registry of Prometheus metrics, named `metercast_…`. No label holds a meter id."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from metercast.consumers.progress import Progress
from metercast.monitoring.health import serving

PREFIX = "metercast_"


class Instruments:
    def __init__(self, progress: Progress) -> None:
        self.registry = CollectorRegistry()
        self._progress = progress
        ProcessCollector(registry=self.registry)
        self.gauge("ready", "Whether /readyz answers 200").set_function(lambda: progress.problem is None)

    def counter(self, name: str, meaning: str, **labels: Sequence[str]) -> Counter:
        """Register a counter. Each keyword names a label, and gives the values that are known beforehand.

        If there is a single label, those values start at zero, so that their first event shows as an increase.
        """
        counter = Counter(PREFIX + name, meaning, labels, registry=self.registry)
        if len(labels) == 1:
            (known_values,) = labels.values()
            for value in known_values:
                counter.labels(value)
        return counter

    def gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(PREFIX + name, meaning, labels, registry=self.registry)

    def histogram(self, name: str, meaning: str, buckets: Sequence[float], *labels: str) -> Histogram:
        return Histogram(PREFIX + name, meaning, labels, registry=self.registry, buckets=buckets)

    def info(self, name: str, meaning: str) -> Info:
        return Info(PREFIX + name, meaning, registry=self.registry)

    def total(self, name: str, **labels: str) -> float:
        """Return the sum of the samples of this name that have these labels, whatever other labels they have."""
        total = 0.0
        for family in self.registry.collect():
            for sample in family.samples:
                if sample.name == PREFIX + name and labels.items() <= sample.labels.items():
                    total += sample.value
        return total

    @contextmanager
    def served(self, host: str, port: int | None) -> Iterator[None]:
        """Serve the metrics and the health checks meanwhile, unless the port is None."""
        if port is None:
            yield
        else:
            with serving(self.registry, self._progress, host, port):
                yield
