"""The Panama paper's eight models on the national demand, tested from 26 January to 31 October 2019."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from metercast.experiments.lab import FINE_TUNING_STEPS, MIN_MAX, Lab, Series, Table, scores
from metercast.models.evaluation.explain import correlations
from metercast.models.folder import SavedModel
from metercast.models.point.features import day_ahead
from metercast.models.point.model import PointModel

ZONE = "America/Panama"
FIRST_DAY = "2016-01-01"
FIRST_TEST_DAY = "2019-01-26"
END = "2019-11-01"


class Entry(NamedTuple):
    mape: float  # the paper's
    r2: float
    hours: int = 1  # ahead, all scored
    steps: int = 0  # of ours, where it takes steps


PAPER = {
    "deep-mlp": Entry(2.90, 0.93, steps=150_000),
    "lightgbm": Entry(3.07, 0.92),
    "random-forest": Entry(3.22, 0.92),
    "xgboost": Entry(3.45, 0.91),
    "svr": Entry(4.90, 0.81),
    "adaboost": Entry(5.70, 0.75),
    "bilstm": Entry(4.25, 0.40, hours=24, steps=4000),
    "gru": Entry(4.43, 0.31, hours=24, steps=4000),
}
# The paper's correlation with the load, and its random forest's importance.
FEATURES = {"last_week": (0.89, 0.72), "yesterday": (0.80, 0.14), "temperature": (0.69, 0.04)}


def run(lab: Lab) -> Iterator[Table]:
    table = lab.read("grids/panama")
    table = table[table["timestamp"].between(pd.Timestamp(FIRST_DAY, tz=ZONE), pd.Timestamp(END, tz=ZONE), "left")]
    plain = lab.series(table, ZONE, "PA", FIRST_TEST_DAY)
    # Each reading carries the next hour's temperature, which is what the paper's tabular models are given.
    ahead = table.set_index("timestamp")["temperature_c"].reindex(table["timestamp"] + pd.Timedelta(hours=1))
    foreseen = lab.series(table.assign(temperature_c=ahead.to_numpy()), ZONE, "PA", FIRST_TEST_DAY)

    rows = []
    trained = {}
    for name, entry in PAPER.items():
        options = {"most_examples": 30_000} if name == "svr" else {}
        series = foreseen if entry.hours == 1 else plain
        trained[name] = lab.train(name, series, entry.steps, MIN_MAX, **options)
        row = {"model": f"`{name}`", "paper": f"{entry.mape:.2f}% ({entry.r2:.2f})"}
        if series is foreseen:
            row["ours, with the target's weather"] = _cell(foreseen, trained[name], 1)
        known = trained[name] if series is plain else lab.train(name, plain, entry.steps, MIN_MAX, **options)
        seconds = f"{trained[name].card.training['seconds']:,.0f}"
        rows.append(
            row | {"ours": _cell(plain, known, entry.hours), "hours ahead": _hours(entry.hours), "training s": seconds}
        )
    rows += _references(lab, plain)
    yield Table("Panama: MAPE (R²)", rows)
    yield _features(foreseen, trained["random-forest"])


def _references(lab: Lab, series: Series) -> Iterator[dict[str, str]]:
    shipped = lab.shipped()
    tuned = lab.train("hybrid", series, FINE_TUNING_STEPS)
    extra = lab.train("lightgbm", series, 0, extra_features=True)
    yield {"model": "`lightgbm`, extra features", "ours": _cell(series, extra, 1), "hours ahead": "1"}
    for hours in (1, 24):
        cells = {
            "last hour repeated": _cell(series, shipped, hours, "last_hour"),
            "`hybrid`": _cell(series, shipped, hours),
            "`hybrid`, fine-tuned": _cell(series, tuned, hours),
        }
        yield from ({"model": name, "ours": cell, "hours ahead": _hours(hours)} for name, cell in cells.items())


def _hours(hours: int) -> str:
    return f"1 to {hours}" if hours > 1 else "1"


def _cell(series: Series, saved: SavedModel, hours: int, forecaster: str = "model") -> str:
    errors = scores(series.backtest(saved, horizon=hours).by("horizon").groupby("forecaster").mean(), forecaster)
    return f"{errors['mape']:.2f}% ({errors['r2']:.2f})"


def _features(series: Series, forest: SavedModel) -> Table:
    assert isinstance(forest.model, PointModel)
    names = day_ahead(forest.model.preprocessor.history(series.examples.windows.take(slice(1)))[0])
    importance = dict(zip(names, forest.model.learner.weights()["importance"], strict=True))
    correlation = correlations(series.examples, MIN_MAX)["load"]
    rows = [
        {
            "feature": name.replace("_", " "),
            "correlation, paper": f"{paper_correlation:.2f}",
            "correlation, ours": f"{correlation[name]:.2f}",
            "importance, paper": f"{paper_importance:.2f}",
            "importance, ours": f"{importance[name]:.2f}",
        }
        for name, (paper_correlation, paper_importance) in FEATURES.items()
    ]
    return Table("Panama's training span: correlation with the load, and the random forest's importance", rows)
