"""When a feeder's hour is closed, and the total that it then gets."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import msgspec
import numpy as np

from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.calendar import DAY, HOUR, Calendar
from metercast.stream.totals.book import CELL, Book, has_forecast
from metercast.stream.totals.calibration import FeederState, Quantiles
from metercast.stream.totals.members import FLEET, FeederName

SCORED_WITHIN = DAY + 2  # hours, since the slowest feeds bring a day's actuals at once
ENOUGH_ACTUALS = 0.8  # as a share of a total's meters; the rest are taken to have met their forecast
MOST_BYTES = 1 << 30  # for the open hours; past it the oldest are closed as they are

_NO_QUANTILES = Quantiles(math.nan, math.nan, math.nan)


class Total(msgspec.Struct):
    """A record of the totals topic. docs/totals.md explains each field."""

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
    """Closes each feeder's hours in order, once each. It keeps `states`, which has one for every feeder, up to date."""

    def __init__(
        self, book: Book, states: Mapping[FeederName, FeederState], calendar: Calendar, deadline_s: float
    ) -> None:
        self._book = book
        self._members = book.members
        self._calendar = calendar
        self._deadline_s = deadline_s
        self._states = [states[name] for name in book.members.feeder_names]  # by the feeder's number
        self._newest_closed = np.array([state.closed for state in self._states])

    def close(self, watermark: float, now: float, is_final: bool) -> Iterator[Total]:
        """Close the hours that are ready, and yield their totals.

        Every forecast that was issued before `watermark` is in the book. If `is_final`, no more are waited for.
        """
        hours_to_force = self._count_hours_over_budget()
        is_held_up = np.zeros(len(self._states), bool)  # by an earlier hour that stays open
        for hour in sorted(self._book.pages):
            is_closing = (self._newest_closed < hour) & ~is_held_up
            if not is_closing.any():
                continue
            if hours_to_force > 0:
                hours_to_force -= 1
            elif not self._is_due(hour, watermark, is_final):
                is_complete = self._has_last_forecasts(hour)
                is_held_up |= is_closing & ~is_complete
                is_closing &= is_complete
            for feeder in np.flatnonzero(is_closing).tolist():
                yield self._close_hour(feeder, hour, now)

    def forget_finished_hours(self) -> None:
        """Drop the hours that every feeder has closed, and that none has still to score."""
        unscored_hours = [total.hour for state in self._states for total in state.unscored]
        # A feeder's last closed hour stays too, since it gives the next total's `last_hour_kwh`.
        self._book.forget_before(min([*unscored_hours, self._newest_closed.min()]))

    def _count_hours_over_budget(self) -> int:
        open_hours = sum(1 for hour in self._book.pages if hour > self._newest_closed[FLEET])
        bytes_per_hour = CELL.itemsize * len(self._members) + 1
        return max(open_hours - MOST_BYTES // bytes_per_hour, 0)

    def _is_due(self, hour: int, watermark: float, is_final: bool) -> bool:
        """True if the hour closes now, whichever forecasts are missing."""
        deadline = self._start_of(hour) + self._deadline_s
        if watermark < deadline:
            return False
        # An hour that is first heard of after its deadline is being replayed, and is over when its forecasts stop.
        page = self._book.pages[hour]
        is_replayed = page.first_issued_at > deadline
        have_stopped = watermark >= page.last_issued_at + self._deadline_s
        return is_final or not is_replayed or have_stopped

    def _has_last_forecasts(self, hour: int) -> Flags:
        """Return which feeders need not wait, since all their meters have their horizon-1 forecast for the hour."""
        is_awaited = self._book.cells(hour)["horizon"] != 1
        is_complete: Flags = np.bincount(self._members.feeder_of, is_awaited, minlength=len(self._states)) == 0
        is_complete[FLEET] = False  # The fleet's meters are not all known.
        return is_complete

    def _close_hour(self, feeder: int, hour: int, now: float) -> Total:
        state = self._states[feeder]
        state.closed = hour
        self._newest_closed[feeder] = hour
        rows = self._members.summed_rows(feeder)
        self._score_earlier_totals(state, rows, hour)

        cells = self._book.cells(hour)[rows]
        present = cells[has_forecast(cells)]
        missing_meters = int((~has_forecast(cells) & self._members.is_expected(rows, hour)).sum())
        kwh = math.nan
        quantiles = _NO_QUANTILES
        if len(present):
            kwh = float(present["kwh"].sum())
            quantiles = state.issue(hour, kwh, _spread_of(present), len(present))

        name = self._members.feeder_names[feeder]
        rating_kw = self._members.ratings_kw.get(name)
        feeder_meter_kwh = _as_published(self._feeder_meter_kwh(feeder, hour))
        return Total(
            scope="fleet" if feeder == FLEET else "feeder",
            feeder=name,
            target_start=datetime.fromtimestamp(self._start_of(hour), UTC),
            kwh=_as_published(kwh),
            q10=_as_published(quantiles.q10),
            q50=_as_published(quantiles.q50),
            q90=_as_published(quantiles.q90),
            meters=len(present),
            missing_meters=missing_meters,
            complete=missing_meters == 0,
            last_hour_kwh=_as_published(self._actual_kwh(rows, hour - 1)),
            feeder_meter_kwh=feeder_meter_kwh,
            rating_kw=rating_kw,
            over_rating=_is_over(kwh, rating_kw) or _is_over(feeder_meter_kwh, rating_kw),
            issued_at=datetime.fromtimestamp(int(now), UTC),
        )

    def _score_earlier_totals(self, state: FeederState, rows: Ints, closing_hour: int) -> None:
        """Learn from each unscored total whose actuals have mostly come, and drop those that can never be scored."""
        still_waiting = []
        for total in state.unscored:
            if total.hour not in self._book.pages or total.hour <= closing_hour - SCORED_WITHIN:
                continue
            cells = self._book.cells(total.hour)[rows]
            cells = cells[has_forecast(cells)]
            if len(cells) != total.meters:  # Some came after it closed, so which ones it summed is not known.
                continue
            has_actual = np.isfinite(cells["actual_kwh"])
            if has_actual.mean() >= ENOUGH_ACTUALS:
                actual_kwh = np.where(np.isnan(cells["actual_kwh"]), cells["kwh"], cells["actual_kwh"]).sum()
                state.learn(total, float(actual_kwh))
            else:
                still_waiting.append(total)
        state.unscored = still_waiting

    def _actual_kwh(self, rows: Ints, hour: int) -> float:
        """Return what these meters used in an hour, or NaN unless it is known for all."""
        if hour not in self._book.pages or len(rows) == 0:
            return math.nan
        return float(self._book.cells(hour)["actual_kwh"][rows].sum(dtype=float))

    def _feeder_meter_kwh(self, feeder: int, hour: int) -> float:
        """Return the forecast of a feeder's own meters, or NaN unless it has some and all have one."""
        cells = self._book.cells(hour)[self._members.feeder_meter_rows(feeder)]
        if len(cells) == 0 or not has_forecast(cells).all():
            return math.nan
        return float(cells["kwh"].sum())

    def _start_of(self, hour: int) -> int:
        return hour * HOUR + self._calendar.phase_s


def _spread_of(cells: Records) -> float:
    return float(np.sqrt(np.square(cells["width"], dtype=float).sum()))


def _is_over(kwh: float | None, rating_kw: float | None) -> bool:
    """True if an hour's energy passes the rating, in either direction. NaN does not."""
    return kwh is not None and rating_kw is not None and abs(kwh) > rating_kw


def _as_published(figure: float) -> float | None:
    """Round off the digits that only adding floats has made. NaN becomes None."""
    if math.isnan(figure):
        return None
    to_millionths = np.rint(figure * 1e6) / 1e6
    return float(f"{to_millionths:.10g}")
