"""`rcnn-lstm` on one French house, by hour and by day, and on ten PJM zones."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from metercast.experiments.lab import Lab, Measures, Row, Series, Table, measures_of
from metercast.models.settings import PreprocessingSettings
from metercast.stream.calendar import DAY

STEPS = 6000
PREPROCESSING = PreprocessingSettings(interpolate=True, cap_sigmas=3, power="box-cox", scaling="min-max")
# These are the paper's scaled RMSE and MAPE.
PAPER_ZONES = {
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
PAPER_HOURLY = {"": "paper", "scaled RMSE": "0.0325", "scaled MAE": "0.0144", "MAPE": "1.0%", "R²": "0.984"}
PAPER_DAILY = {"": "paper", "scaled RMSE": "0.0447", "scaled MAE": "0.0132", "MAPE": "2.5%", "R²": "0.976"}


def run(lab: Lab) -> Iterator[Table]:
    yield from _house_tables(lab)
    zones = ["AEP"] if lab.quick else list(PAPER_ZONES)
    yield Table("PJM, next hour: scaled RMSE (MAPE)", [_zone_row(lab, zone) for zone in zones])


def _house_tables(lab: Lab) -> Iterator[Table]:
    series = lab.series(lab.read("grids/ihepc"), "Etc/GMT-1", "FR")
    models = {
        "`rcnn-lstm`": lab.train("rcnn-lstm", series, STEPS, PREPROCESSING),
        "`rcnn-lstm`, default preprocessing": lab.train("rcnn-lstm", series, STEPS),
        "`hybrid`": lab.shipped(),
        "`hybrid`, fine-tuned": lab.fine_tuned(series),
    }
    results = {name: series.backtest(saved, daily=True) for name, saved in models.items()}

    hourly = {name: measures_of(result.by()) for name, result in results.items()}
    hourly["last hour repeated"] = measures_of(results["`hybrid`"].by(), "last_hour")
    rows = [_house_row(name, errors, series.range_kwh) for name, errors in hourly.items()]
    yield Table("IHEPC, next hour", [PAPER_HOURLY, *rows])

    daily = {name: measures_of(result.daily()) for name, result in results.items()}
    daily["last day repeated"] = measures_of(results["`hybrid`"].daily(), "yesterday")
    daily_range_kwh = _range_of_whole_days(series)
    rows = [_house_row(name, errors, daily_range_kwh) for name, errors in daily.items()]
    yield Table("IHEPC, next day, forecast at midnight", [PAPER_DAILY, *rows])


def _range_of_whole_days(series: Series) -> float:
    """Return the range of the training span's daily energies, in kWh."""
    windows, targets = series.examples
    days = pd.Series(targets[:, 0]).groupby(windows.local_hour // DAY).sum(min_count=DAY)
    return float(np.ptp(days.dropna()))


def _house_row(name: str, errors: Measures, range_kwh: float) -> Row:
    return {
        "": name,
        "scaled RMSE": f"{errors['rmse'] / range_kwh:.4f}",
        "scaled MAE": f"{errors['mae'] / range_kwh:.4f}",
        "MAPE": f"{errors['mape']:.1f}%",
        "R²": f"{errors['r2']:.3f}",
        "RMSE, kWh": f"{errors['rmse']:.3f}",
        "MAE, kWh": f"{errors['mae']:.3f}",
    }


def _zone_row(lab: Lab, zone: str) -> Row:
    series = lab.series(lab.read("grids/pjm", meter_id=zone), "America/New_York", "US")
    ours = series.backtest(lab.train("rcnn-lstm", series, STEPS, PREPROCESSING)).by()
    columns = {
        "`rcnn-lstm`": measures_of(ours),
        "last hour": measures_of(ours, "last_hour"),
        "`hybrid`": series.measure(lab.shipped()),
    }
    if zone in FINE_TUNED_ZONES:
        columns["fine-tuned"] = series.measure(lab.fine_tuned(series))

    row = {"zone": zone, "paper": _zone_cell(*PAPER_ZONES[zone])}
    for title, errors in columns.items():
        row[title] = _zone_cell(errors["rmse"] / series.range_kwh, errors["mape"])
    rmse_mwh = columns["`rcnn-lstm`"]["rmse"] / 1000
    row["`rcnn-lstm` RMSE, MWh"] = f"{rmse_mwh:,.0f}"
    return row


def _zone_cell(scaled_rmse: float, mape: float) -> str:
    return f"{scaled_rmse:.4f} ({mape:.2f}%)"
