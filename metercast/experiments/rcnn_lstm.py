"""`rcnn-lstm` on one French house, by hour and by day, and on ten PJM zones."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from metercast.experiments.lab import FINE_TUNING_STEPS, Lab, Table, scores
from metercast.models.settings import PreprocessingSettings

STEPS = 6000
PREPROCESSING = PreprocessingSettings(interpolate=True, cap_sigmas=3, power="box-cox", scaling="min-max")
# The paper's scaled RMSE and MAPE.
ZONES = {
    "AEP": (0.0223, 0.55),
    "PJME": (0.0199, 0.47),
    "COMED": (0.0216, 0.55),
    "DAYTON": (0.0206, 0.50),
    "DEOK": (0.0174, 0.40),
    "DOM": (0.0212, 0.60),
    "DUQ": (0.0430, 0.82),
    "EKPC": (0.0274, 0.80),
    "NI": (0.0178, 0.37),
    "PJMW": (0.0145, 0.29),
}
FINE_TUNED_ZONES = ("AEP", "PJME")
HOURLY = {"": "paper", "scaled RMSE": "0.0325", "scaled MAE": "0.0144", "MAPE": "1.0%", "R²": "0.984"}
DAILY = {"": "paper", "scaled RMSE": "0.0447", "scaled MAE": "0.0132", "MAPE": "2.5%", "R²": "0.976"}


def run(lab: Lab) -> Iterator[Table]:
    yield from _house(lab)
    rows = [_zone(lab, zone) for zone in list(ZONES)[: 1 if lab.quick else None]]
    yield Table("PJM, next hour: scaled RMSE (MAPE)", rows)


def _house(lab: Lab) -> Iterator[Table]:
    series = lab.series(lab.read("grids/ihepc"), "Etc/GMT-1", "FR")
    models = {
        "`rcnn-lstm`": lab.train("rcnn-lstm", series, STEPS, PREPROCESSING),
        "`rcnn-lstm`, default preprocessing": lab.train("rcnn-lstm", series, STEPS),
        "`hybrid`": lab.shipped(),
        "`hybrid`, fine-tuned": lab.train("hybrid", series, FINE_TUNING_STEPS),
    }
    results = {name: series.backtest(saved, daily=True) for name, saved in models.items()}
    hours = {name: scores(result.by()) for name, result in results.items()}
    hours["last hour repeated"] = scores(results["`hybrid`"].by(), "last_hour")
    yield Table("IHEPC, next hour", [HOURLY, *(_errors(name, each, series.span_kwh) for name, each in hours.items())])

    windows, targets = series.examples
    totals = pd.Series(targets[:, 0]).groupby(windows.local_hour // 24).sum(min_count=24)
    days = {name: scores(result.daily()) for name, result in results.items()}
    days["last day repeated"] = scores(results["`hybrid`"].daily(), "yesterday")
    rows = [_errors(name, each, float(np.ptp(totals.dropna()))) for name, each in days.items()]
    yield Table("IHEPC, next day, forecast at midnight", [DAILY, *rows])


def _errors(name: str, errors: dict[str, float], span_kwh: float) -> dict[str, str]:
    return {
        "": name,
        "scaled RMSE": f"{errors['rmse'] / span_kwh:.4f}",
        "scaled MAE": f"{errors['mae'] / span_kwh:.4f}",
        "MAPE": f"{errors['mape']:.1f}%",
        "R²": f"{errors['r2']:.3f}",
        "RMSE, kWh": f"{errors['rmse']:.3f}",
        "MAE, kWh": f"{errors['mae']:.3f}",
    }


def _zone(lab: Lab, zone: str) -> dict[str, str]:
    series = lab.series(lab.read("grids/pjm", meter_id=[zone]), "America/New_York", "US")
    ours = series.backtest(lab.train("rcnn-lstm", series, STEPS, PREPROCESSING)).by()
    columns = {
        "`rcnn-lstm`": scores(ours),
        "last hour": scores(ours, "last_hour"),
        "`hybrid`": scores(series.backtest(lab.shipped()).by()),
    }
    if zone in FINE_TUNED_ZONES:
        columns["fine-tuned"] = scores(series.backtest(lab.train("hybrid", series, FINE_TUNING_STEPS)).by())
    figures = {"paper": ZONES[zone]} | {name: (e["rmse"] / series.span_kwh, e["mape"]) for name, e in columns.items()}
    cells = {name: f"{rmse:.4f} ({mape:.2f}%)" for name, (rmse, mape) in figures.items()}
    return {"zone": zone, **cells, "`rcnn-lstm` RMSE, MWh": f"{columns['`rcnn-lstm`']['rmse'] / 1000:,.0f}"}
