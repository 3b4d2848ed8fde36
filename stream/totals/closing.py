"""When a feeder's hour is closed, and the total that it then gets."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import msgspec
import numpy as np

from metercast.stream.arrays import Floats, Ints, Records
from metercast.stream.calendar import DAY, HOUR, Calendar
from metercast.stream.totals.book import CELL, FLEET, FORGOTTEN_AFTER, Book, Hour
from metercast.stream.totals.calibration import Feeder

SCORED_WITHIN = DAY + 2  # hours, as the slowest feeds bring a day's actuals
ENOUGH_ACTUALS = 0.8  # of a total's meters; the rest are taken to have met their forecast
MOST_BYTES = 1 << 30  # of open hours; past it the oldest are closed as they are


class Total(msgspec.Struct):
    scope: str  # "feeder" or "fleet"
    feeder: str | None
    target_start: datetime
    kwh: float | None
    q10: float | None
    q50: float | None
    q90: float | None
    meters: int
    missing_meters: int
    complete: bool
    last_hour_kwh: float | None
    feeder_meter_kwh: float | None
    rating_kw: float | None
    over_rating: bool
    issued_at: datetime


class Closer:
    def __init__(self, book: Book, stored: Mapping[str | None, Feeder], calendar: Calendar, deadline_s: float) -> None:
        self._book = book
        self._members = book.members
        self._calendar = calendar
        self._deadline_s = deadline_s
        self.feeders = [stored.get(name) or Feeder() for name in book.members.feeders]
        self.closed = np.array([feeder.closed for feeder in self.feeders])

    def close(self, watermark: float, now: float, is_final: bool) -> Iterator[Total]:
        """All forecasts issued before `watermark` are in the book. If `is_final`, no more are to be waited for."""
        hours = sorted(self._book.hours.items())
        members = self._members
        surplus = sum(number > self.closed[FLEET] for number, _ in hours) - MOST_BYTES // (
            CELL.itemsize * len(members) + 1
        )
        is_waiting = np.zeros(len(self.feeders), bool)  # for an earlier hour, since each closes in order
        for number, hour in hours:
            if not (is_open := (self.closed < number) & ~is_waiting).any():
                continue
            cells = hour.grown(len(members))
            surplus = surplus - 1
            if not (surplus >= 0 or self._is_due(number, hour, watermark, is_final)):
                # A feeder need not wait once all its meters have their last word. The fleet's meters are not all known.
                is_whole = np.bincount(members.feeder, cells["horizon"] != 1, len(self.feeders)) == 0
                is_whole[FLEET] = False
                is_waiting = is_waiting | (is_open & ~is_whole)
                is_open = is_open & is_whole
            for feeder in np.flatnonzero(is_open).tolist():
                yield self._total(feeder, number, cells, now)

    def forget(self) -> None:
        """The hours that every feeder has closed, and none can still score."""
        wanted = {total.hour for feeder in self.feeders for total in feeder.unscored}
        self._book.floor = min([*wanted, self.closed.min()])  # the last closed one gives `last_hour_kwh`
        for number in [number for number in self._book.hours if number < self._book.floor]:
            del self._book.hours[number]

    def _is_due(self, number: int, hour: Hour, watermark: float, is_final: bool) -> bool:
        deadline = number * HOUR + self._calendar.phase_s + self._deadline_s
        # An hour that is first heard of after its deadline is being replayed, and is over when its forecasts stop.
        is_over = is_final or hour.first_issued <= deadline or watermark >= hour.last_issued + self._deadline_s
        return watermark >= deadline and is_over

    def _total(self, number: int, hour: int, cells: Records, now: float) -> Total:
        feeder = self.feeders[number]
        members = self._members
        name = self._members.feeders[number]
        rows = members.of(number)
        own = cells[rows[members.is_own[rows]]]
        rows = rows[~members.is_own[rows]]
        self._score(feeder, rows, hour)
        present = cells[rows][cells["horizon"][rows] > 0]
        missing = int(((cells["horizon"][rows] == 0) & (members.last_hour[rows] >= hour - FORGOTTEN_AFTER)).sum())
        kwh = float(present["kwh"].sum())
        spread = float(np.sqrt(np.square(present["width"], dtype=float).sum()))
        feeder.closed = self.closed[number] = hour
        earlier = self._book.hours[hour - 1].grown(len(members))["actual"][rows] if hour - 1 in self._book.hours else []
        figures = [
            *([kwh, *feeder.issue(hour, kwh, spread, len(present))] if len(present) else [np.nan] * 4),
            np.sum(earlier, dtype=float) if len(earlier) else np.nan,
            own["kwh"].sum() if len(own) and own["horizon"].all() else np.nan,
        ]
        kwh_out, q10, q50, q90, last_kwh, own_kwh = _rounded(np.array(figures))
        rating = members.ratings.get(name)
        return Total(
            scope="fleet" if number == FLEET else "feeder",
            feeder=name,
            target_start=datetime.fromtimestamp(hour * HOUR + self._calendar.phase_s, UTC),
            kwh=kwh_out,
            q10=q10,
            q50=q50,
            q90=q90,
            meters=len(present),
            missing_meters=missing,
            complete=not missing,
            last_hour_kwh=last_kwh,
            feeder_meter_kwh=own_kwh,
            rating_kw=rating,
            over_rating=bool(rating and max(abs(kwh), abs(own_kwh or 0)) > rating),
            issued_at=datetime.fromtimestamp(int(now), UTC),
        )

    def _score(self, feeder: Feeder, rows: Ints, closing: int) -> None:
        waiting = []
        for total in feeder.unscored:
            if total.hour in self._book.hours and total.hour > closing - SCORED_WITHIN:
                cells = self._book.hours[total.hour].grown(len(self._members))[rows]
                cells = cells[cells["horizon"] > 0]
                if len(cells) != total.meters:  # some came after it closed, so its actual is not known
                    continue
                if np.isfinite(cells["actual"]).mean() >= ENOUGH_ACTUALS:
                    feeder.learn(total, float(np.where(np.isnan(cells["actual"]), cells["kwh"], cells["actual"]).sum()))
                else:
                    waiting.append(total)
        feeder.unscored = waiting


def _rounded(figures: Floats) -> list[float | None]:
    """Without the digits that only adding floats has made."""
    return [None if np.isnan(figure) else float(f"{figure:.10g}") for figure in figures.round(6).tolist()]
