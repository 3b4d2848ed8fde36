"""What a backtest scores against: the hours, and the days, whose readings were all real."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from models.examples import Examples, Sampler
from models.peaks import PEAK_QUANTILE
from stream.calendar import DAY, Calendar
from stream.errors import InputError
from stream.ingest import Ingest, Receipt
from stream.readings import Readings
from stream.settings import EngineSettings
from stream.store import MeterStore

KEY = ["meter_id", "hour"]
NOTHING_TO_SCORE = "there is nothing to score: no hour from --from on has both a forecast and real readings"
SAMPLE_WINDOWS = 2000  # for timing and explaining the models


def hourly_actuals(
    batches: Iterable[Readings], settings: EngineSettings, calendar: Calendar, first_start: int
) -> tuple[pd.DataFrame, Examples]:
    """Every real hour from `first_start` on, and a sample of their windows."""
    ingest, store = Ingest(settings, calendar, calendar.first_hour_from(first_start)), MeterStore()
    parts, sampler = [], Sampler(SAMPLE_WINDOWS, np.random.default_rng(0))
    for readings in batches:
        for windows in ingest.windows(store, readings, Receipt()):
            sampler.add(windows)
            parts.append(pd.DataFrame({"row": windows.row, "hour": windows.origin, "actual": windows.last_actual}))
    if not parts:
        raise InputError(NOTHING_TO_SCORE)
    actuals = pd.concat(parts, ignore_index=True).dropna().astype({"actual": float})
    actuals["meter_id"] = pd.Categorical.from_codes(actuals.pop("row"), pd.Index(store.ids))
    return actuals.assign(
        scale=_mean_change(actuals, "hour"),
        peak_kwh=actuals.groupby("meter_id")["actual"].transform("quantile", PEAK_QUANTILE),
        hour_of_day=calendar.local(actuals["hour"].to_numpy()) % DAY,
    ), sampler.examples()


def daily_actuals(hours: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """Each whole local day, under its first hour."""
    days = (
        hours.assign(day=calendar.local(hours["hour"].to_numpy()) // DAY)
        .groupby(["meter_id", "day"], as_index=False)
        .agg(hour=("hour", "min"), count=("hour", "size"), actual=("actual", "sum"))
    )
    first, end = days["hour"].to_numpy(), (days["hour"] + days["count"]).to_numpy()
    days = days[(calendar.local(first - 1) // DAY < days["day"]) & (calendar.local(end) // DAY > days["day"])]
    return days.assign(scale=_mean_change(days, "day"))


def _mean_change(actuals: pd.DataFrame, time: str) -> pd.Series:
    """Of each row's meter, from one hour or day to the next."""
    steps = actuals.groupby("meter_id")[[time, "actual"]].diff()
    return steps["actual"].abs().where(steps[time] == 1).groupby(actuals["meter_id"]).transform("mean")
