"""A registry of Prometheus metrics, named `metercast_…`. No label holds a meter id."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from metercast.consumers.progress import Progress
from metercast.monitoring.health import serving


class Instruments:
    def __init__(self, progress: Progress) -> None:
        self.registry = CollectorRegistry()
        self._progress = progress
        ProcessCollector(registry=self.registry)
        self.gauge("ready", "Whether /readyz answers 200").set_function(lambda: progress.problem is None)

    def counter(self, name: str, meaning: str, **labels: Sequence[str]) -> Counter:
        """A single label's known values start at zero, so that their first event shows as an increase."""
        counter = Counter(f"metercast_{name}", meaning, labels, registry=self.registry)
        for value in next(iter(labels.values())) if len(labels) == 1 else ():
            counter.labels(value)
        return counter

    def gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"metercast_{name}", meaning, labels, registry=self.registry)

    def histogram(self, name: str, meaning: str, buckets: Sequence[float], *labels: str) -> Histogram:
        return Histogram(f"metercast_{name}", meaning, labels, registry=self.registry, buckets=buckets)

    def info(self, name: str, meaning: str) -> Info:
        return Info(f"metercast_{name}", meaning, registry=self.registry)

    def total(self, name: str, **labels: str) -> float:
        samples = (sample for family in self.registry.collect() for sample in family.samples)
        return sum(s.value for s in samples if s.name == f"metercast_{name}" and labels.items() <= s.labels.items())

    @contextmanager
    def served(self, host: str, port: int | None) -> Iterator[None]:
        if port is None:
            yield
        else:
            with serving(self.registry, self._progress, host, port):
                yield
