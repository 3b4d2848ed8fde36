"""Scoring models by running recorded readings through the production engine."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from metercast.models.evaluation.actuals import KEY, NOTHING_TO_SCORE, daily_actuals, hourly_actuals
from metercast.models.evaluation.delivery import Delivery
from metercast.models.evaluation.peaks import peak_measures
from metercast.models.evaluation.scoring import measures
from metercast.models.training.examples import Examples
from metercast.stream.calendar import Calendar
from metercast.stream.engine import Challenger, Engine
from metercast.stream.errors import InputError
from metercast.stream.meters.layout import BASELINES
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from metercast.stream.settings import MAX_HORIZON
from metercast.stream.site import Site
from metercast.stream.windows import Model

Tables = dict[str, pd.DataFrame]  # by forecaster, with actuals: all forecasts that came before their time began


@dataclass(frozen=True)
class Backtest:
    models: list[str]
    delivery: Delivery
    calendar: Calendar
    forecasts: Tables
    days: Tables  # empty unless `daily` is on
    sample: Examples  # of the scored hours

    def freshest(self, forecaster: str) -> pd.DataFrame:
        return _freshest(self.forecasts[forecaster])

    def by(self, *keys: str) -> pd.DataFrame:
        """Measures by forecaster and these columns. Unless by horizon, each hour counts once."""
        return _measures(self.forecasts, keys)

    def daily(self) -> pd.DataFrame:
        return _measures(self.days, ()).rename(columns={"hours": "days", "zero_hours": "zero_days"})

    def peaks(self) -> pd.DataFrame:
        rows = {name: peak_measures(self.freshest(name)) for name in self.forecasts}
        return pd.DataFrame.from_dict(rows, "index").rename_axis("forecaster")


def _freshest(table: pd.DataFrame) -> pd.DataFrame:
    return table if table["is_freshest"].all() else table[table["is_freshest"]]


def _measures(tables: Tables, keys: tuple[str, ...]) -> pd.DataFrame:
    scored = ((name, table if "horizon" in keys else _freshest(table)) for name, table in tables.items())
    return pd.concat([measures(_labelled(table, name), ["forecaster", *keys]) for name, table in scored])


def _labelled(table: pd.DataFrame, forecaster: str) -> pd.DataFrame:
    return table.assign(forecaster=pd.Categorical.from_codes(np.zeros(len(table), np.int8), pd.Index([forecaster])))


def backtest(
    batches: Iterable[Readings],
    site: Site,
    models: Mapping[str, Model],
    challengers: list[Challenger],
    first_start: int,
    delivery: Delivery,
) -> Backtest:
    """`batches` is gone through once for the actuals and once for each model."""
    horizon = site.settings.horizon + delivery.extra_hours
    if horizon > MAX_HORIZON:
        raise InputError(f"this horizon, delivery and delay need forecasts {horizon} hours ahead; the most is 48")
    site, calendar = copy.copy(site), site.calendar
    site.settings = site.settings.model_copy(update={"horizon": horizon})
    actuals, sample = hourly_actuals(batches, site, first_start)

    def scored(tables: list[pa.Table], actuals: pd.DataFrame) -> pd.DataFrame:
        forecasts = _frame(tables, actuals["meter_id"].dtype, calendar)
        arrived = calendar.start_of(delivery.sent(forecasts["trigger_hour"].to_numpy(), calendar))
        in_time = arrived + delivery.delay.total_seconds() <= calendar.start_of(forecasts["hour"].to_numpy())
        forecasts = forecasts[in_time].merge(actuals, on=KEY)
        if forecasts.empty:
            raise InputError(NOTHING_TO_SCORE)
        return forecasts.assign(is_freshest=forecasts["horizon"] == forecasts.groupby(KEY)["horizon"].transform("min"))

    hours: Tables = {}
    days: Tables = {}
    beside: Tables = {}
    for name, model in models.items():
        # The challengers know only the next hour, which a late feed never asks for in time.
        engine = Engine(site, model, [] if hours or delivery.extra_hours else challengers, first_start)
        tables, daily_tables, challenged = _run(engine, delivery.imitate(batches, calendar))
        hours[name] = scored(tables, actuals)
        if site.settings.daily:
            days[name] = _point_forecast(scored(daily_tables, daily_actuals(actuals, site)), "kwh")
        if engine.challengers:
            both = hours[name][hours[name]["horizon"] == 1].merge(challenged.astype(actuals.dtypes[KEY]), on=KEY)
            beside = {other.name: _point_forecast(both, other.name) for other in engine.challengers}
    return Backtest(list(hours), delivery, calendar, _with_baselines(hours) | beside, _with_baselines(days), sample)


def _run(engine: Engine, batches: Iterable[Readings]) -> tuple[list[pa.Table], list[pa.Table], pd.DataFrame]:
    """The hourly and daily forecasts with their baselines, and the challengers' forecasts."""
    store = MeterStore()
    tables = []
    daily_tables = []
    challenged = []
    for readings in batches:
        step = engine.step([(store, readings)])
        tables += [table.drop_columns(["model", "basis", "last_hour_kwh"]) for table in step.tables]
        daily_tables += [table.drop_columns(["model", "basis"]) for table in step.daily_tables]
        challenged += [
            pd.DataFrame({"meter_id": scores.meter_ids, "hour": scores.hour})
            .assign(**{other.name: scores.medians[other.name] for other in engine.challengers})
            for scores in step.scores
        ]  # fmt: skip
    return tables, daily_tables, pd.concat(challenged)


def _frame(tables: list[pa.Table], meters: object, calendar: Calendar) -> pd.DataFrame:
    """With the first hour of each forecast in place of its stamp."""
    table = pa.concat_tables(tables)
    forecasts: pd.DataFrame = table.remove_column(1).to_pandas(strings_to_categorical=True).astype({"meter_id": meters})
    return forecasts.assign(hour=calendar.hour_of(table[1].cast(pa.int64()).to_numpy()))


def _with_baselines(tables: Tables) -> Tables:
    return tables | {name: _point_forecast(first, name) for first in list(tables.values())[:1] for name in BASELINES}


def _point_forecast(forecasts: pd.DataFrame, column: str) -> pd.DataFrame:
    known = forecasts.dropna(subset=column) if forecasts[column].hasnans else forecasts
    return known.assign(kwh=known[column], q10=np.nan, q50=known[column], q90=np.nan)
