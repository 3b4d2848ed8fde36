"""What `inspect` reports of a recording: its extent, its energy, and what cleaning would find in it."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from metercast.inputs import format_time
from metercast.stream.arrays import Records
from metercast.stream.calendar import HOUR
from metercast.stream.ingest.apply import Ingest, Receipt
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import EARLIEST_START, LATEST_START, REJECTIONS, Outcome, Readings
from metercast.stream.site import Site
from metercast.stream.windows import flatlined


def without_repeats(batches: Iterable[Readings]) -> Iterator[Readings]:
    """Of a meter's readings with one stamp, the one that the engine would keep: the latest of the most trusted."""
    last = None
    for readings in batches:  # a stamp's readings may reach into the next batch
        rows = readings.rows if last is None else np.concatenate([last.rows, readings.rows])
        cut = rows["start"].searchsorted(rows["start"][-1])
        yield Readings(readings.meter_ids, _unique(rows[:cut]))
        last = Readings(readings.meter_ids, rows[cut:])
    if last:
        yield Readings(last.meter_ids, _unique(last.rows))


def _unique(rows: Records) -> Records:
    rows = rows.take(np.lexsort([~rows["estimated"], ~np.isnan(rows["value"]), rows["meter"], rows["start"]]))
    return rows[(np.diff(rows["start"], append=-1) != 0) | (np.diff(rows["meter"], append=-1) != 0)]  # type: ignore[no-any-return]


class Survey:
    def __init__(self, site: Site, meters: int) -> None:
        self._ingest = Ingest(site)
        self._store = MeterStore()
        self._counts = Counter[str]()
        self._intervals = Counter[int]()
        self._kwh = np.zeros(2)
        self._first = np.full(meters, LATEST_START)
        self._end = np.zeros(meters, int)
        self._outcomes = np.zeros(len(Outcome), int)
        self._flat = set[int]()
        self._covered_s = 0

    def add(self, readings: Readings) -> None:
        for windows in self._ingest.windows(self._store, readings, receipt := Receipt()):
            self._flat.update(windows.row[flatlined(windows)].tolist())
        self._outcomes += np.bincount(receipt.outcomes, minlength=len(Outcome))
        rows = readings.rows[(readings.rows["start"] >= EARLIEST_START) & (readings.rows["start"] < LATEST_START)]
        kwh = rows["value"]
        lengths = rows["interval_s"].astype(int)
        self._counts.update(
            readings=len(readings), null=int(np.isnan(kwh).sum()), estimated=int(rows["estimated"].sum())
        )
        self._counts.update(faulty=receipt.outliers, zero=int((kwh == 0).sum()))
        self._intervals.update(dict(zip(*np.unique(lengths, return_counts=True), strict=True)))
        self._kwh += kwh[kwh > 0].sum(), -kwh[kwh < 0].sum()
        self._covered_s += int(lengths.sum())
        np.minimum.at(self._first, rows["meter"], rows["start"])
        np.maximum.at(self._end, rows["meter"], rows["start"] + lengths)

    def facts(self, rows: int) -> dict[str, str]:
        """`rows` is their count before repeats were dropped."""
        counts = self._counts
        spanned_s = int((self._end - self._first).clip(0).sum())
        intervals = [
            f"{length / 60:g} min" if length >= 60 else f"{length} s" for length, _ in self._intervals.most_common(5)
        ]
        absent_s = max(spanned_s - self._covered_s, 0)
        facts = {
            "meters": f"{(self._end > 0).sum():,}",
            "readings": f"{counts['readings']:,}, and {rows - counts['readings']:,} repeats or corrections",
            "interval": ", ".join(intervals),
            "span": f"{format_time(int(self._first.min()))} to {format_time(int(self._end.max()))}",
            "energy": "{:,.3f} kWh net: {:,.3f} used, {:,.3f} exported".format(self._kwh[0] - self._kwh[1], *self._kwh),
            "mean load": f"{(self._kwh[0] - self._kwh[1]) * HOUR / max(self._covered_s, 1):,.3f} kW a meter",
            "gaps": f"{absent_s / HOUR:,.2f} hours absent ({absent_s / max(spanned_s, 1):.2%}); "
            f"{counts['null']:,} null readings",
            "faults": f"{counts['faulty']:,} readings would be replaced; {len(self._flat):,} meters flatline for a day",
            "others": f"{counts['estimated']:,} estimated readings; {counts['zero']:,} zeros",
        }
        for outcome, detail in REJECTIONS.items():
            facts |= (
                {outcome.name.lower(): f"{self._outcomes[outcome]:,} readings: {detail}"}
                if self._outcomes[outcome]
                else {}
            )
        return facts
