"""`sfba-mlp` on ten homes for six weeks, split 60 to 40. The paper's homes are not public, so these are Australian."""

from collections.abc import Iterator
from dataclasses import asdict

import pandas as pd

from metercast.experiments.lab import MIN_MAX, Lab, Measures, Row, Series, Table, measures_of
from metercast.models.folder import FORMAT, Card, SavedModel
from metercast.models.papers.sfba_mlp import SfbaMlp, SfbaMlpSettings
from metercast.models.point.features import Features
from metercast.models.point.history import History
from metercast.models.point.model import PointModel
from metercast.models.seeding import seeded
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.fitting import train
from metercast.stream.calendar import DAY

ZONE = "Australia/Sydney"
FIRST_TEST_DAY = "2013-11-05"  # The shipped model saw none of these homes' hours from here on.
HOMES = 10
DAYS = 42
TRAINING_DAYS = 25
WIDTHS = range(5, 65, 5)
PAPER_WIDTH = 25
SWEEP_RUNS = 5
RUNS = 20
ITERATIONS = 1000
PREPROCESSING = PreprocessingSettings(sigma_test=3, scaling="min-max")
PAPER_ERRORS = {
    "best": {"mse": 0.0425, "mae": 0.0253, "rmse": 0.2061},
    "mean": {"mse": 0.0758, "mae": 0.0563, "rmse": 0.2753},
    "worst": {"mse": 0.1326, "mae": 0.0987, "rmse": 0.3641},
}
MEASURES = ("mse", "mae", "rmse")


class _PaperSfbaMlp(SfbaMlp):
    """The network with the paper's building number and day index, which the served one does without."""

    first_day = (pd.Timestamp(FIRST_TEST_DAY) - pd.Timestamp(0)).days - TRAINING_DAYS

    def meter_and_day(self, history: History) -> Features:
        return {"building": history.row / HOMES, "day": (history.local_hour // DAY - self.first_day) / DAYS}


def run(lab: Lab) -> Iterator[Table]:
    series = _homes(lab)
    yield _widths_table(lab, series)
    yield _errors_table(lab, series)


def _homes(lab: Lab) -> Series:
    """Choose the ten homes with the most readings in the span, and among equals those with the lowest ids."""
    table = lab.read("fleets/sgsc_homes")
    first = pd.Timestamp(FIRST_TEST_DAY, tz=ZONE) - pd.Timedelta(days=TRAINING_DAYS)
    table = table[table["timestamp"].between(first, first + pd.Timedelta(days=DAYS), inclusive="left")]
    homes = table.groupby("meter_id")["kwh"].count().nlargest(HOMES).index
    return lab.series(table[table["meter_id"].isin(homes)], ZONE, "AU-NSW", FIRST_TEST_DAY)


def _widths_table(lab: Lab, series: Series) -> Table:
    widths = WIDTHS[:2] if lab.quick else WIDTHS
    seeds = range(1 if lab.quick else SWEEP_RUNS)
    row = {"hidden units": "validation error"}
    for width in widths:
        cards = [_train_as_in_paper(lab, series, seed, width).card for seed in seeds]
        errors = [card.training["validation_error_after"] for card in cards]
        row[str(width)] = f"{sum(errors) / len(errors):.3f}"
    return Table(f"The hidden layer's size: scaled MAE, the mean of {SWEEP_RUNS} runs", [row])


def _errors_table(lab: Lab, series: Series) -> Table:
    seeds = range(2 if lab.quick else RUNS)
    runs = pd.DataFrame([series.measure(_train_as_in_paper(lab, series, seed)) for seed in seeds])
    shipped = series.backtest(lab.shipped()).by()
    ours = {
        "ours, best": {measure: runs[measure].min() for measure in MEASURES},
        "ours, mean": {measure: runs[measure].mean() for measure in MEASURES},
        "ours, worst": {measure: runs[measure].max() for measure in MEASURES},
        "ours, no sigma test": series.measure(_train_as_in_paper(lab, series, seed=0, preprocessing=MIN_MAX)),
        "`sfba-mlp` as served": series.measure(lab.train("sfba-mlp", series, ITERATIONS)),
        "last hour repeated": measures_of(shipped, "last_hour"),
        "`hybrid`": measures_of(shipped),
    }
    rows = [_row(f"paper, {name}", errors) for name, errors in PAPER_ERRORS.items()]
    for name, errors in ours.items():
        rows.append(_row(name, errors) | {"scaled RMSE": f"{errors['rmse'] / series.range_kwh:.4f}"})
    return Table("Ten homes, next hour; ours in kWh", rows)


def _train_as_in_paper(
    lab: Lab, series: Series, seed: int, width: int = PAPER_WIDTH, preprocessing: PreprocessingSettings = PREPROCESSING
) -> SavedModel:
    options = SfbaMlpSettings(width)
    with seeded(seed):
        network = _PaperSfbaMlp(options)
    start = SavedModel(Card(FORMAT, "sfba-mlp", asdict(options), training={}), PointModel(network, preprocessing))
    start.on(lab.device)
    return train(start, series.examples, series.settings, lab.budget(ITERATIONS))


def _row(name: str, errors: Measures) -> Row:
    cells = {measure.upper(): f"{errors[measure]:.4f}" for measure in MEASURES}
    return {"": name, **cells}
