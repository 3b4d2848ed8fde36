"""`sfba-mlp` on ten homes for six weeks, split 60 to 40. The paper's homes are not public, so these are Australian."""

from collections.abc import Iterator
from dataclasses import asdict

import pandas as pd
import torch

from metercast.experiments.lab import MIN_MAX, Lab, Series, Table, scores
from metercast.models.folder import FORMAT, Card, SavedModel
from metercast.models.interface import Budget
from metercast.models.papers.sfba_mlp import SfbaMlp, SfbaMlpSettings
from metercast.models.point.features import Features
from metercast.models.point.history import History
from metercast.models.point.model import PointModel
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.fitting import train
from metercast.stream.calendar import DAY

ZONE = "Australia/Sydney"
FIRST_TEST_DAY = "2013-11-05"  # the shipped model saw none of these homes' hours from here on
HOMES = 10
DAYS = 42
TRAINING_DAYS = 25
WIDTHS = range(5, 65, 5)
SWEEP_RUNS = 5
RUNS = 20
ITERATIONS = 1000
PREPROCESSING = PreprocessingSettings(sigma_test=3, scaling="min-max")
PAPER = {"best": (0.0425, 0.0253, 0.2061), "mean": (0.0758, 0.0563, 0.2753), "worst": (0.1326, 0.0987, 0.3641)}
MEASURES = {"mse": "MSE", "mae": "MAE", "rmse": "RMSE"}


class _Numbered(SfbaMlp):
    """With the paper's building number and day index."""

    first_day = (pd.Timestamp(FIRST_TEST_DAY) - pd.Timestamp(0)).days - TRAINING_DAYS

    def meter_and_day(self, history: History) -> Features:
        return {"building": history.row / HOMES, "day": (history.local_hour // DAY - self.first_day) / DAYS}


def run(lab: Lab) -> Iterator[Table]:
    series = _homes(lab)
    sweep = {"hidden units": "validation error"}
    for width in WIDTHS[: 2 if lab.quick else None]:
        runs = [_numbered(lab, series, width, seed, PREPROCESSING) for seed in range(1 if lab.quick else SWEEP_RUNS)]
        sweep[str(width)] = f"{sum(run.card.training['validation_error_after'] for run in runs) / len(runs):.3f}"
    yield Table(f"The hidden layer's size: scaled MAE, the mean of {SWEEP_RUNS} runs", [sweep])

    rows = [_row(f"paper, {name}", dict(zip(MEASURES, errors, strict=True))) for name, errors in PAPER.items()]
    seeds = range(2 if lab.quick else RUNS)
    errors = pd.DataFrame(
        [scores(series.backtest(_numbered(lab, series, 25, seed, PREPROCESSING)).by()) for seed in seeds]
    )
    for name, summary in {"best": errors.min(), "mean": errors.mean(), "worst": errors.max()}.items():
        rows.append(_row(f"ours, {name}", {measure: summary[measure] for measure in MEASURES}, series.span_kwh))
    shipped = series.backtest(lab.shipped()).by()
    others = {
        "ours, no sigma test": scores(series.backtest(_numbered(lab, series, 25, 0, MIN_MAX)).by()),
        "`sfba-mlp` as served": scores(series.backtest(lab.train("sfba-mlp", series, ITERATIONS)).by()),
        "last hour repeated": scores(shipped, "last_hour"),
        "`hybrid`": scores(shipped),
    }
    yield Table("Ten homes, next hour; ours in kWh", rows + [_row(*item, series.span_kwh) for item in others.items()])


def _homes(lab: Lab) -> Series:
    """The ten with the most readings in the span; among equals, by id."""
    table = lab.read("fleets/sgsc_homes")
    first = pd.Timestamp(FIRST_TEST_DAY, tz=ZONE) - pd.Timedelta(days=TRAINING_DAYS)
    table = table[table["timestamp"].between(first, first + pd.Timedelta(days=DAYS), "left")]
    homes = table.groupby("meter_id")["kwh"].count().nlargest(HOMES).index
    return lab.series(table[table["meter_id"].isin(homes)], ZONE, "AU-NSW", FIRST_TEST_DAY)


def _numbered(lab: Lab, series: Series, width: int, seed: int, preprocessing: PreprocessingSettings) -> SavedModel:
    torch.manual_seed(seed)
    options = SfbaMlpSettings(width)
    start = SavedModel(Card(FORMAT, "sfba-mlp", asdict(options), {}), PointModel(_Numbered(options), preprocessing))
    start.on(lab.device)
    return train(start, series.examples, series.settings, Budget(steps=lab.steps(ITERATIONS)))


def _row(name: str, errors: dict[str, float], span_kwh: float | None = None) -> dict[str, str]:
    scaled = {"scaled RMSE": f"{errors['rmse'] / span_kwh:.4f}"} if span_kwh else {}
    return {"": name} | {title: f"{errors[measure]:.4f}" for measure, title in MEASURES.items()} | scaled
