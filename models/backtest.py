"""Scoring models by running recorded readings through the production engine."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa

from models.scoring import measures
from stream.arrays import Ints, Records
from stream.calendar import DAY, Calendar
from stream.engine import Challenger, Engine
from stream.errors import InputError
from stream.ingest import Ingest, Receipt
from stream.layout import BASELINES
from stream.readings import READING, Readings
from stream.settings import MAX_HORIZON, EngineSettings
from stream.store import MeterStore
from stream.windows import Model

KEY = ["meter_id", "hour"]
NOTHING_TO_SCORE = "there is nothing to score: no hour from --from on has both a forecast and real readings"


@dataclass(frozen=True)
class Delivery:
    """How readings reach the engine: gathered for `every`, from midnight standard time, and then `delay` late."""

    every: timedelta = timedelta(0)
    delay: timedelta = timedelta(0)

    def __post_init__(self) -> None:
        if self.every % timedelta(hours=1):
            raise InputError("--delivery-every must be a whole number of hours")

    @property
    def extra_hours(self) -> int:
        """How much further ahead than usual the engine must forecast, to cover the wait for the next delivery."""
        return max(self._hours - 1, 0) + math.ceil(self.delay / timedelta(hours=1))

    @property
    def _hours(self) -> int:
        return self.every // timedelta(hours=1)

    def sent(self, hours: Ints, calendar: Calendar) -> Ints:
        """The hour at whose start the readings of `hours` leave the head-end."""
        return hours + 1 + -(hours + 1 + calendar.standard_shift) % max(self._hours, 1)

    def imitate(self, batches: Iterable[Readings], calendar: Calendar) -> Iterator[Readings]:
        """One message for each meter and delivery. The batches must be in time order and share their ids."""
        if not self._hours:
            yield from batches
            return
        waiting = Readings([], np.empty(0, READING))
        for readings in batches:
            rows = np.concatenate([waiting.rows, readings.rows])
            sent = self.sent(calendar.hour_of(rows["start"]), calendar)
            waiting = Readings(readings.meter_ids, rows[sent == sent[-1]])
            yield Readings(readings.meter_ids, _as_messages(rows[sent < sent[-1]], sent[sent < sent[-1]]))
        yield Readings(waiting.meter_ids, _as_messages(waiting.rows, np.zeros(len(waiting), int)))


def _as_messages(rows: Records, sent: Ints) -> Records:
    rows["ends_message"] = ~pd.DataFrame({"meter": rows["meter"], "sent": sent}).duplicated(keep="last")
    return rows


@dataclass(frozen=True)
class Backtest:
    models: list[str]
    delivery: Delivery
    calendar: Calendar
    forecasts: dict[str, pd.DataFrame]  # by forecaster, with actuals: all that came before their hour began

    def freshest(self, forecaster: str) -> pd.DataFrame:
        table = self.forecasts[forecaster]
        return table if table["is_freshest"].all() else table[table["is_freshest"]]

    def by(self, *keys: str) -> pd.DataFrame:
        """Measures by forecaster and these columns. Unless by horizon, each hour counts once."""
        tables = ((name, table if "horizon" in keys else self.freshest(name)) for name, table in self.forecasts.items())
        return pd.concat([measures(_labelled(table, name), ["forecaster", *keys]) for name, table in tables])


def _labelled(table: pd.DataFrame, forecaster: str) -> pd.DataFrame:
    return table.assign(forecaster=pd.Categorical.from_codes(np.zeros(len(table), np.int8), pd.Index([forecaster])))


def backtest(
    batches: Iterable[Readings],
    settings: EngineSettings,
    models: Mapping[str, Model],
    challengers: list[Challenger],
    first_start: int,
    delivery: Delivery,
) -> Backtest:
    """`batches` is gone through once for the actuals and once for each model."""
    horizon = settings.horizon + delivery.extra_hours
    if horizon > MAX_HORIZON:
        raise InputError(f"this horizon, delivery and delay need forecasts {horizon} hours ahead; the most is 48")
    settings, calendar = settings.model_copy(update={"horizon": horizon}), Calendar(settings.timezone)
    actuals = _actuals(batches, settings, calendar, first_start)
    tables: dict[str, pd.DataFrame] = {}
    beside: dict[str, pd.DataFrame] = {}
    for name, model in models.items():
        # The challengers know only the next hour, which a late feed never asks for in time.
        engine = Engine(settings, model, [] if tables or delivery.extra_hours else challengers, first_start)
        forecasts, challenged = _run(engine, delivery.imitate(batches, calendar))
        arrived = calendar.start_of(delivery.sent(forecasts["trigger_hour"].to_numpy(), calendar))
        in_time = arrived + delivery.delay.total_seconds() <= calendar.start_of(forecasts["hour"].to_numpy())
        forecasts = forecasts[in_time].merge(actuals, on=KEY)
        if forecasts.empty:
            raise InputError(NOTHING_TO_SCORE)
        forecasts["is_freshest"] = forecasts["horizon"] == forecasts.groupby(KEY)["horizon"].transform("min")
        if not tables:
            beside = {baseline: _point_forecast(forecasts, baseline) for baseline in BASELINES}
            both = forecasts[forecasts["horizon"] == 1].merge(challenged, on=KEY)
            beside |= {other.name: _point_forecast(both, other.name) for other in engine.challengers}
        tables[name] = forecasts
    return Backtest(list(tables), delivery, calendar, tables | beside)


def _actuals(
    batches: Iterable[Readings], settings: EngineSettings, calendar: Calendar, first_start: int
) -> pd.DataFrame:
    """Every hour from `first_start` on whose readings were all real, with its meter's mean hour-to-hour change."""
    ingest, store = Ingest(settings, calendar, calendar.first_hour_from(first_start)), MeterStore()
    parts = [
        pd.DataFrame({"row": windows.row, "hour": windows.origin, "actual": windows.last_actual.astype(float)})
        for readings in batches
        for windows in ingest.windows(store, readings, Receipt())
    ]
    if not parts:
        raise InputError(NOTHING_TO_SCORE)
    actuals = pd.concat(parts, ignore_index=True).dropna()
    steps = actuals.groupby("row")[["hour", "actual"]].diff()
    return actuals.assign(
        meter_id=pd.Categorical.from_codes(actuals["row"], pd.Index(store.ids)),
        scale=steps["actual"].abs().where(steps["hour"] == 1).groupby(actuals["row"]).transform("mean"),
        hour_of_day=calendar.local(actuals["hour"].to_numpy()) % DAY,
    )


def _run(engine: Engine, batches: Iterable[Readings]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The forecasts with their baselines, and the challengers' forecasts."""
    store, tables, challenged = MeterStore(), [], []
    for readings in batches:
        step = engine.step([(store, readings)])
        tables += [table.drop_columns(["model", "basis", "last_hour_kwh"]) for table in step.tables]
        challenged += [
            pd.DataFrame({"meter_id": scores.meter_ids, "hour": scores.hour})
            .assign(**{other.name: scores.medians[other.name] for other in engine.challengers})
            for scores in step.scores
        ]  # fmt: skip
    table, meters = pa.concat_tables(tables), pd.CategoricalDtype(store.ids)
    forecasts = table.drop_columns("target_start").to_pandas(strings_to_categorical=True)
    forecasts["hour"] = engine.calendar.hour_of(table["target_start"].cast(pa.int64()).to_numpy())
    return forecasts.astype({"meter_id": meters}), pd.concat(challenged).astype({"meter_id": meters})


def _point_forecast(forecasts: pd.DataFrame, column: str) -> pd.DataFrame:
    known = forecasts.dropna(subset=column) if forecasts[column].hasnans else forecasts
    return known.assign(kwh=known[column], q10=np.nan, q50=known[column], q90=np.nan)
