"""The metrics of how good the next-hour forecasts have turned out."""

import numpy as np

from metercast.monitoring.instruments import Instruments
from metercast.stream.engine import Scores
from metercast.stream.meters.layout import KWH, Q10, Q50, Q90

MOST_SCALES = 100  # one flat meter that starts to move must not swamp the fleet's error


class LiveScores:
    def __init__(self, instruments: Instruments) -> None:
        self._instruments = instruments
        self._names = dict[str, None]()
        counter = instruments.counter
        self._scored = counter("scored_forecasts", "Next-hour forecasts scored against real readings", forecaster=())
        self._error = counter("scaled_error", "Their summed absolute error, in each meter's scale", forecaster=())
        self._kwh = counter(
            "forecaster_energy_kwh", "Their actual energy, and their misses of it", forecaster=(), part=()
        )
        self._covered = counter("covered_forecasts", "Scored published forecasts whose actual lay from q10 to q90")
        self._shadow_covered = counter("shadow_covered_forecasts", "The same for the shadow model")
        self._energy = counter("scored_energy_kwh", "Absolute energy of scored hours, and misses of it", part=())

    def add(self, scores: Scores) -> None:
        served = np.isfinite(scores.medians["network"])  # only hours that the network forecast, so that errors compare
        actual = scores.actual[served].astype(float)
        scale = scores.scale[served]
        with_intervals = {"published": scores.published} | ({} if scores.shadow is None else {"shadow": scores.shadow})
        forecasts = {name: (outputs[:, Q50], outputs[:, KWH]) for name, outputs in with_intervals.items()}
        for name, (median, expected) in (
            forecasts | {name: (kwh, kwh) for name, kwh in scores.medians.items()}
        ).items():
            errors = np.minimum(np.abs(median[served] - actual) / scale, MOST_SCALES)
            excess = expected[served] - actual
            known = np.isfinite(errors)
            self._names[name] = None
            self._scored.labels(name).inc(known.sum())
            self._error.labels(name).inc(errors[known].sum())
            for part, kwh in {"actual": np.abs(actual), "over": excess.clip(0), "under": (-excess).clip(0)}.items():
                self._kwh.labels(name, part).inc(total := kwh[known].sum())
                if name == "published":
                    self._energy.labels(part).inc(total)
        for outputs, covered in zip(with_intervals.values(), (self._covered, self._shadow_covered), strict=False):
            covered.inc(((outputs[served, Q10] <= actual) & (actual <= outputs[served, Q90])).sum())

    def forget_shadow(self) -> None:
        """A new candidate starts from nothing, which Prometheus takes as a counter's reset."""
        for counter, labels in (
            (self._scored, ()),
            (self._error, ()),
            *((self._kwh, (part,)) for part in ("actual", "over", "under")),
        ):
            counter.labels("shadow", *labels)
            counter.remove("shadow", *labels)
        self._shadow_covered.reset()

    def rows(self) -> list[tuple[str, ...]]:
        """For the status page, the best first."""
        total = self._instruments.total
        rows = []
        covered = {"published": total("covered_forecasts_total"), "shadow": total("shadow_covered_forecasts_total")}
        for name in list(self._names):
            if count := total("scored_forecasts_total", forecaster=name):
                actual, over, under = (
                    total("forecaster_energy_kwh_total", forecaster=name, part=part)
                    for part in ("actual", "over", "under")
                )
                error = total("scaled_error_total", forecaster=name) / count
                coverage = f"{covered[name] / count:.1%}" if name in covered else ""
                rows.append((name, f"{error:.3f}", f"{(over - under) / (actual or 1):+.1%}", coverage, f"{count:,.0f}"))
        return sorted(rows, key=lambda row: float(row[1]))
