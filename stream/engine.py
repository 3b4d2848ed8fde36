"""The one engine behind the service, `forecast` and `backtest`: readings in, forecasts out."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metercast.stream.arrays import Flags, Floats, Ints
from metercast.stream.calendar import DAY, HOUR, WEEK
from metercast.stream.forecasting.baselines import baseline_forecasts
from metercast.stream.forecasting.blending import Blend, blend, finish_later_hours
from metercast.stream.forecasting.daily import DAILY, daily_table, next_day
from metercast.stream.forecasting.features import KNOWN_HOURS, SCALE
from metercast.stream.forecasting.hourly import FORECAST, Basis, forecast_table
from metercast.stream.forecasting.shadow import Shadow
from metercast.stream.forecasting.sweeping import Due, due_meters, note_swept
from metercast.stream.ingest.apply import Ingest, Receipt
from metercast.stream.meters.layout import BASELINES, HISTORY_HOURS, KWH, OUTPUTS
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings, reading_rows
from metercast.stream.settings import MAX_HORIZON, EngineSettings
from metercast.stream.site import Site
from metercast.stream.windows import Model, Windows, flatlined, join_windows

log = logging.getLogger(__name__)

SHORT_HISTORY_HOURS = DAY
TRIAL_WINDOWS = 32
FALLBACKS = [Basis.SHORT_HISTORY, Basis.FLATLINE, Basis.MODEL_ERROR]
FAILURES = ("error", "out_of_memory", "not_a_number")


class Challenger(Protocol):
    """A forecaster that learns online and is scored beside the model, but never published."""

    name: str

    def step(self, meter_ids: Sequence[str], windows: Windows) -> Floats:
        """Forecast each window's last hour without looking at it, then learn from it. NaN for no forecast."""


class Scores(NamedTuple):
    """Next-hour forecasts whose hour has now closed with real readings."""

    meter_ids: Sequence[str]
    hour: Ints
    actual: Floats
    scale: Floats
    published: Floats  # (n, OUTPUTS)
    medians: dict[str, Floats]  # of the unblended `network`, the baselines and the challengers; NaN for none
    shadow: Floats | None = None  # (n, OUTPUTS), if there is a shadow model


@dataclass
class Step:
    """The result of a step. `receipts` follows the order of its input."""

    receipts: list[Receipt] = field(default_factory=list)
    scores: list[Scores] = field(default_factory=list)
    tables: list[pa.Table] = field(default_factory=list)  # FORECAST, then BASELINES and `trigger_hour`
    daily_tables: list[pa.Table] = field(default_factory=list)  # DAILY, then the same
    failures: list[str] = field(default_factory=list)  # one of FAILURES for each batch that the model failed in

    @property
    def forecasts(self) -> pa.Table:
        return _joined(self.tables, FORECAST)

    @property
    def days(self) -> pa.Table:
        return _joined(self.daily_tables, DAILY)


def compile_kernels(model: Model) -> None:
    """Those that every feed needs. The first time after an install, this takes too long to do inside a group."""
    rows = reading_rows(2, start=HOUR * np.array([400_000, 400_001]), interval_s=HOUR, value=1)
    Engine(Site(EngineSettings()), model).step([(MeterStore(), Readings(["m"], rows))])


def _joined(tables: list[pa.Table], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables(tables).select(schema.names) if tables else schema.empty_table()


class Engine:
    def __init__(
        self,
        site: Site,
        model: Model,
        challengers: Sequence[Challenger] = (),
        publish_from: int | None = None,
    ) -> None:
        """No forecast is given for hours that start before `publish_from`; the week before it warms up the blend."""
        self.site = site
        self.settings = site.settings
        self.calendar = site.calendar
        self.model = model
        self.challengers = challengers
        self.shadow: Shadow | None = None
        self.latest_windows: Windows | None = None  # a few that the model served, to try a new one on
        self._publish_from = publish_from
        self._logged = set[str]()
        self._ingest = Ingest(site, self.calendar.hour_of(publish_from or 0) - WEEK)

    def step(self, batches: Iterable[tuple[MeterStore, Readings]]) -> Step:
        """Apply each batch to its store. The model is run across stores, meters and hours at once."""
        step = Step()
        waiting: list[tuple[MeterStore, Windows]] = []
        for store, readings in batches:
            step.receipts.append(Receipt())
            for windows in self._ingest.windows(store, readings, step.receipts[-1]):
                if sum(earlier.size for _, earlier in waiting) + windows.size > self.settings.batch_size:
                    self._forecast(waiting, step)
                    waiting = []
                waiting.append((store, windows))
        if waiting:
            self._forecast(waiting, step)
        return step

    def due(self, store: MeterStore, now: float) -> Due:
        """The meters that a sweep at this time on the wall clock would forecast for."""
        sweep = self.settings.sweep
        coming_hour = self.calendar.hour_of(int(now)) + 1
        is_time = sweep.enabled and self.calendar.hour_of(int(now + sweep.lead.total_seconds())) >= coming_hour
        return due_meters(store if is_time else MeterStore(), coming_hour, self.settings.horizon)

    def sweep(self, store: MeterStore, due: Due, now: float) -> Step:
        """Forecast the coming hours for meters that are behind. It changes only what keeps it from doing so twice."""
        step = Step()
        windows = self._ingest.current_windows(store, due.rows)
        most = int(due.last.max())
        forecasts, baselines, basis = self._later_hours(windows, most, step)
        horizons = np.arange(1, most + 1)
        meter_ids = [store.ids[row] for row in due.rows.tolist()]
        wanted = (due.first[:, None] <= horizons) & (horizons <= due.last[:, None])
        table = forecast_table(meter_ids, windows, forecasts, wanted, basis, self.model.name, self.calendar)
        step.tables.append(self._finished(table, baselines[wanted], windows.trigger_hour.repeat(wanted.sum(1))))
        note_swept(store, due, self.calendar.hour_of(int(now)) + 1)
        return step

    def outlook(self, store: MeterStore, hours: int) -> tuple[Windows, Floats, Basis] | None:
        """For showing the store's first meter: its window and next hours, the first of them as it was published."""
        meter = store.meters[0]
        if not meter["slots_per_hour"] or np.isnan(meter["hours"][meter["closed"] % HISTORY_HOURS]):
            return None
        windows = self._ingest.current_windows(store, np.zeros(1, int))
        (forecasts,), _, (basis,) = self._later_hours(windows, hours, Step())
        if meter["pending_hour"] == meter["closed"] + 1:
            forecasts[0] = meter["pending"]
        return windows, forecasts, Basis(basis)

    def _later_hours(self, windows: Windows, hours: int, step: Step) -> tuple[Floats, Floats, Ints]:
        """Forecasts that no meter learns from, with their baselines and their basis."""
        forecasts = np.full((windows.size, hours, len(OUTPUTS)), np.nan, np.float32)
        forecasts[:, :MAX_HORIZON], basis = self._predict(windows, min(hours, MAX_HORIZON), step)
        finish_later_hours(windows, forecasts, baselines := baseline_forecasts(windows.load, hours))
        return forecasts, baselines, basis

    def _forecast(self, parts: list[tuple[MeterStore, Windows]], step: Step) -> None:
        windows = join_windows([windows for _, windows in parts])
        horizon = self.settings.horizon
        forecasts, basis = self._predict(windows, MAX_HORIZON if self.settings.daily else horizon, step)
        scored = np.empty((windows.size, len(OUTPUTS) + 1 + len(BASELINES)), np.float32)
        batch = Blend(forecasts, baseline_forecasts(windows.load, forecasts.shape[1]), scored)
        meter_ids: list[str] = []
        for store, part in parts:
            rows = slice(len(meter_ids), len(meter_ids) + part.size)
            share = Blend._make(column[rows] for column in batch)
            blend(store.meters, part, share, self.settings.blend.baselines, self.settings.blend.calibrate)
            meter_ids += map(store.ids.__getitem__, part.row.tolist())
        name = self.model.name
        origins = windows.origin
        table = forecast_table(
            meter_ids, windows, forecasts, np.ones((windows.size, horizon), bool), basis, name, self.calendar
        )
        step.tables.append(self._finished(table, batch.baselines[:, :horizon], windows.trigger_hour.repeat(horizon)))
        if self.settings.daily:
            in_day = next_day(windows, self.site)
            table = daily_table(meter_ids, origins, in_day, forecasts[:, :, KWH], basis, name, self.calendar)
            baselines = batch.baselines.sum(1, where=in_day[:, :, None])
            step.daily_tables.append(self._finished(table, baselines, windows.trigger_hour))
        step.scores.append(self._score(meter_ids, windows, scored, basis == Basis.MODEL))
        if len(served := np.flatnonzero(basis == Basis.MODEL)[:TRIAL_WINDOWS]):
            self.latest_windows = windows.take(served)

    def _finished(self, table: pa.Table, baselines: Floats, trigger_hours: Ints) -> pa.Table:
        """With what a backtest needs, and without what starts too early. The start is the second column."""
        for name, column in zip(BASELINES, baselines.reshape(-1, len(BASELINES)).T, strict=True):
            table = table.append_column(name, pa.array(column))
        table = table.append_column("trigger_hour", pa.array(trigger_hours))
        if self._publish_from is None:
            return table
        return table.filter(pc.greater_equal(table[1].cast(pa.int64()), self._publish_from))

    def _predict(self, windows: Windows, horizon: int, step: Step) -> tuple[Floats, Ints]:
        """The model's forecasts, with NaN for the windows that fall back, and the basis of each."""
        forecasts = np.full((windows.size, horizon, len(OUTPUTS)), np.nan, np.float32)
        is_short = windows.statistics[:, KNOWN_HOURS] < SHORT_HISTORY_HOURS
        is_flat = flatlined(windows)
        ready = ~(is_short | is_flat)
        problem = None
        if ready.any():
            try:
                forecasts[ready] = self.model.predict(windows if ready.all() else windows.take(ready), horizon)
            except Exception as error:
                problem = error
        failed = ~np.isfinite(forecasts).all(axis=(1, 2))
        forecasts[failed] = np.nan
        if (failed & ready).any():
            is_memory = isinstance(problem, MemoryError) or "out of memory" in str(problem)
            step.failures.append(cause := "out_of_memory" if is_memory else "error" if problem else "not_a_number")
            if cause not in self._logged:  # once, as it may fail in every batch
                self._logged.add(cause)
                log.error("%s failed (%s); falling back to the baselines", self.model.name, cause, exc_info=problem)
        return forecasts, np.select([is_short, is_flat, failed], FALLBACKS, Basis.MODEL)

    def _score(self, meter_ids: Sequence[str], windows: Windows, scored: Floats, served: Flags) -> Scores:
        rows = np.flatnonzero(~np.isnan(scored[:, 0]))
        medians = dict(zip(("network", *BASELINES), scored[rows, len(OUTPUTS) :].T, strict=True))
        for challenger in self.challengers:
            forecasts = challenger.step(meter_ids, windows)
            medians[challenger.name] = np.where(windows.outcome_hour == windows.origin, forecasts, np.nan)[rows]
        shadowed = None
        try:
            shadowed = self.shadow.step(meter_ids, windows, served)[rows] if self.shadow else None
        except Exception:
            log.exception("the shadow model failed, and is dropped")
            self.shadow = None
        return Scores(
            meter_ids=[meter_ids[row] for row in rows.tolist()],
            hour=windows.outcome_hour[rows],
            actual=windows.outcome[rows],
            scale=windows.statistics[rows, SCALE],
            published=scored[rows, : len(OUTPUTS)],
            medians=medians,
            shadow=shadowed,
        )
