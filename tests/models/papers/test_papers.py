"""The papers' models and measures through the commands."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from metercast.cli.main import PAPERS
from metercast.models.evaluation.explain import correlations, importances
from metercast.models.evaluation.peaks import peak_measures
from metercast.models.folder import load_model
from metercast.models.registry import ARCHITECTURES
from metercast.models.settings import PreprocessingSettings
from tests.support.engines import examples_of, last_window
from tests.support.environment import SHARED
from tests.support.feeds import DAY_SHAPE, hourly_fleet


@pytest.fixture
def readings(cli):
    assert cli("simulate", "--meters", 4, "--days", 16, "--interval", "1h", "--output", "in.csv").status == 0
    return "in.csv"


def test_every_model_is_listed_with_its_options(cli):
    assert [line.split()[0] for line in cli("models").out.splitlines()] == list(ARCHITECTURES)
    assert "gru=true tcn=true attention=true" in cli("models", "--options").out


def test_a_trained_folder_keeps_its_options_and_serves_without_the_library(cli, readings, monkeypatch):
    flags = ["--option", "trees=7", "--option", "extra-features=true", "--set", "preprocessing.power=yeo-johnson"]
    assert cli("train", readings, "--model", "lightgbm", *flags, "--output", "first").status == 0
    assert cli("train", readings, "--model", "first", "--option", "leaves=4", "--output", "second").status == 0
    card = json.loads(Path("second/model.json").read_text())
    assert card["settings"].items() >= {"trees": 7, "leaves": 4, "extra_features": True}.items()
    assert (card["preprocessing"]["power"], card["training"]["steps"]) == ("yeo-johnson", 7)

    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert cli("forecast", readings, "--model", "second", "--horizon", 3, "--output", "out.csv").status == 0
    assert set(pd.read_csv("out.csv")["model"][-100:]) == {load_model("second").model.name}
    assert "metercast[trees]" in cli("train", readings, "--model", "lightgbm", "--output", "third").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["forecast", "--model", "svr", "--output", "out.csv"], "`metercast train --model svr`"),
        (["train", "--model", "svr", "--option", "gamma=1", "--output", "m"], "no option 'gamma'; it has"),
        (["train", "--model", "gru", "--option", "width=0", "--output", "m"], "Expected `int` >= 1 - at `width`"),
        (["train", "--model", "gru", "--option", "width", "--output", "m"], "write key=value"),
        (["train", "--set", "preprocessing.scaling=min-max", "--output", "m"], "hybrid keeps the sizes and scaling"),
    ],
)
def test_a_wrong_model_or_option_is_named(cli, readings, arguments, message):
    result = cli(*arguments, readings)
    assert (result.status, message in result.err) == (2, True), result.err


def test_backtest_trains_a_named_model_on_earlier_hours_only(cli, readings):
    cli("train", readings, "--model", "xgboost", "--until", "2026-01-17", "--output", "early")
    scores = json.loads(cli("backtest", readings, "--from", "2026-01-17", "--model", "xgboost", "--json").out)
    assert scores["models"] == [load_model("early").model.name]
    assert scores["cost"][0]["flops"] <= 300
    assert "flatter" in cli("backtest", readings, "--from", "2026-01-15", "--model", "early").err


@pytest.mark.parametrize(("first_day", "hours"), [("2026-03-22", 23), ("2026-10-18", 25)])
def test_a_day_is_the_sum_of_its_hours_across_a_clock_change(cli, first_day, hours):
    zone = ["--timezone", "Europe/Zurich"]
    cli("simulate", "--meters", 2, "--days", 9, "--start", first_day, "--interval", "1h", *zone, "--output", "in.csv")
    cli("forecast", "in.csv", *zone, "--horizon", 48, "--output", "hours.parquet")
    cli("forecast", "in.csv", *zone, "--daily", "--output", "days.parquet")
    table = pd.read_parquet("hours.parquet")
    days = pd.read_parquet("days.parquet")
    table["day_start"] = table["target_start"].dt.tz_convert("Europe/Zurich").dt.normalize().dt.tz_convert("UTC")
    table["horizon"] -= (table["target_start"] - table["day_start"]) // pd.Timedelta(hours=1)
    sums = table.groupby(["meter_id", "day_start", "horizon"])["kwh"].agg(["sum", "size"])
    both = days.join(sums, on=["meter_id", "day_start", "horizon"])
    assert (len(both), set(both["hours"])) == (2 * 9 * 24, {24, hours})
    assert (both["hours"] == both["size"]).all()
    np.testing.assert_allclose(both["kwh"], both["sum"], rtol=1e-4, atol=1e-4)

    start = str(pd.Timestamp(first_day) + pd.Timedelta(days=5))
    scores = json.loads(cli("backtest", "in.csv", *zone, "--daily", "--from", start, "--json").out)["daily"][0]
    readings = pd.read_csv("in.csv", parse_dates=["timestamp"])
    day = readings["timestamp"].dt.tz_convert("Europe/Zurich").dt.normalize().dt.tz_convert("UTC").rename("day_start")
    actual = readings.groupby(["meter_id", day])["kwh"].agg(actual="sum", known="size")
    scored = days[days["horizon"] == 1].join(actual, on=["meter_id", "day_start"]).query("known == hours")
    scored = scored[scored["day_start"] >= pd.Timestamp(start, tz="Europe/Zurich")]
    assert scores["days"] == len(scored) >= 6
    assert scores["mae"] == pytest.approx((scored["kwh"] - scored["actual"]).abs().mean(), rel=1e-2)


def test_peak_measures_match_scikit_learn():
    rng = np.random.default_rng(0)
    actual = rng.integers(20, size=500)
    points = pd.DataFrame({"actual": actual, "kwh": actual + rng.integers(-5, 5, 500), "scale": 2, "peak_kwh": 16})
    is_peak = points["actual"] > 16
    predicted = points["kwh"] > 16
    assert peak_measures(points) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(is_peak, predicted),
            "recall": metrics.recall_score(is_peak, predicted),
            "f1": metrics.f1_score(is_peak, predicted),
            "auc": metrics.roc_auc_score(is_peak, points["kwh"]),
        }
    )


def test_importance_and_correlation_find_the_input_that_matters():
    class Yesterday:
        def predict(self, windows, horizon):
            return windows.load[:, -24, None, None].repeat(4, 2)

    rng = np.random.default_rng(0)
    examples = examples_of(hourly_fleet(np.tile(rng.uniform(1, 3, (3, 24)), 30) + rng.normal(0, 0.01, (3, 720))))
    rises = importances(Yesterday(), examples)
    assert rises.pop("same hour yesterday") > 0.5
    assert (rises == 0).all()
    load = correlations(examples, PreprocessingSettings())["load"]
    assert load["yesterday"] > 0.99 > 0.5 > abs(load["last_hour"])
    assert "temperature" not in load


def test_the_hybrids_attention_goes_to_the_day_that_is_like_today():
    model = load_model("hybrid").model
    shares = {}
    for days_back in (3, 5):
        kwh = np.tile(DAY_SHAPE, (21, 1))
        kwh[[-1, -1 - days_back]] = DAY_SHAPE[::-1] * 2
        shares[days_back] = model.attention(last_window(kwh.ravel()[:-4]))
        assert shares[days_back].sum() == pytest.approx(1)
    assert shares[3][2] > 2 * shares[5][2]
    assert shares[5][4] > 2 * shares[3][4]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The papers' data, or where that is absent, synthetic series under the same names."""
    if SHARED.is_dir():
        return SHARED / "data"
    folder = tmp_path_factory.mktemp("data")
    rng = np.random.default_rng(0)
    meters = {"grids/pjm": ["AEP"], "grids/ercot": ["ERCOT"], "fleets/sgsc_homes": list("abcdefghij")}
    for name in (*meters, *(f"grids/{grid}" for grid in ("ihepc", "panama", "gefcom2014_l", "aemo", "nyiso"))):
        stamps = pd.date_range("2013-10-01" if "homes" in name else "2018-12-15", periods=60 * 24, freq="h", tz="UTC")
        stamps += pd.Timedelta(minutes=30 * (name == "grids/aemo"))
        table = pd.MultiIndex.from_product([meters.get(name, ["m"]), stamps], names=["meter_id", "timestamp"])
        kwh = 1000 * np.resize(DAY_SHAPE, len(table)) * rng.uniform(0.9, 1.1, len(table))
        (folder / name).parent.mkdir(exist_ok=True)
        table.to_frame(index=False).assign(kwh=kwh, temperature_c=kwh / 100).to_parquet(folder / f"{name}.parquet")
    return folder


@pytest.mark.parametrize("paper", PAPERS)
def test_each_papers_quick_form_gives_the_documented_tables(cli, data, paper):
    result = cli("reproduce", paper, data, "--quick")
    titles = [block for block in result.out.strip().split("\n\n") if not block.startswith("|")]
    assert (result.status, len(titles) >= 2, "nan" in result.out) == (0, True, False), result.out
    page = (Path(__file__).parents[3] / "docs/papers.md").read_text("utf-8")
    assert [title for title in titles if title not in page] == []
