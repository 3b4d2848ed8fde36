import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from metercast.models.folder import load_model
from metercast.stream.meters.layout import BASELINES
from tests.support.engines import forecasts_of, shipped_engine
from tests.support.environment import free_port
from tests.support.feeds import fleet
from tests.support.forecasts import KEY, VALUES, assert_same_forecasts

READERS = {"csv": pd.read_csv, "parquet": pd.read_parquet, "jsonl": lambda path: pd.read_json(path, lines=True)}


@pytest.fixture
def readings(cli):
    assert cli("simulate", "--meters", 5, "--days", 12, "--output", "in.csv").status == 0
    return "in.csv"


def test_help_imports_neither_torch_nor_pandas():
    command = [sys.executable, "-X", "importtime", "-m", "metercast", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "forecast" in result.stdout
    assert not {"torch", "pandas", "numba"} & {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_a_simulation_is_seeded_and_labelled(cli):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert "synthetic" in cli("simulate", "--meters", 3, "--days", 2, "--seed", seed, "--output", f"{name}.csv").out
    assert Path("a.csv").read_text() == Path("b.csv").read_text() != Path("c.csv").read_text()
    assert pd.read_csv("a.csv")["meter_id"].value_counts().to_dict() == {f"sim-00000{n}": 192 for n in (1, 2, 3)}


@pytest.mark.parametrize("kind", READERS)
def test_forecast_writes_the_engines_forecasts(cli, readings, kind):
    result = cli("forecast", readings, "--output", f"out.{kind}", "--horizon", 2)
    written = READERS[kind](f"out.{kind}")
    assert (result.status, len(written)) == (0, 5 * 12 * 24 * 2)
    assert "calendar in UTC" in result.err
    assert list(written) == [*KEY, *VALUES, "model", "basis", "last_hour_kwh", "issued_at"]
    assert_same_forecasts(written, forecasts_of(shipped_engine(horizon=2), fleet(5, 12)))


def test_from_is_on_the_calendars_clock(cli, readings):
    cli("forecast", readings, "--output", "out.csv", "--from", "2026-01-15", "--timezone", "Europe/Zurich")
    assert pd.read_csv("out.csv")["target_start"].min() == "2026-01-14T23:00:00Z"


def test_an_id_cannot_become_a_formula(cli):
    ids = ["=SUM(1,2)", "-1+2", "@x", "+4179"]
    pd.DataFrame({"meter_id": ids, "timestamp": "2026-01-05T00:00Z", "kwh": 1}).to_csv("in.csv", index=False)
    cli("forecast", "in.csv", "--interval", "1h", "--output", "out.csv")
    assert pd.read_csv("out.csv")["meter_id"].tolist() == ["'=SUM(1,2)", "'-1+2", "'@x", "+4179"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["forecast", "absent.csv", "--output", "out.csv"], "absent.csv: no such file"),
        (["forecast", "in.csv", "--output", "out.txt"], "must end in .csv, .parquet, .jsonl"),
        (["forecast", "in.csv", "--output", "absent/out.csv"], "folder does not exist"),
        (["forecast", "in.csv", "--output", "in.csv"], "also an input"),
        (["forecast", "in.csv", "--output", "out.csv", "--from", "soon"], "--from: 'soon' is not a time"),
        (["forecast", "in.csv", "--output", "out.csv", "--model", "hybird"], "neither a name from `metercast models`"),
        (["forecast", "in.csv", "--output", "out.csv", "--holidays", "XX"], "no calendar for 'XX'"),
        (["forecast", "in.csv", "--output", "out.csv", "--set", "horizont=2"], "did you mean 'horizon'?"),
        (["forecast", "in.csv", "--output", "out.csv", "--config", "absent.yaml"], "absent.yaml: No such file"),
        (["forecast", "in.csv"], "required: --output"),
        (["backtest", "in.csv", "--from", "2030-01-01"], "nothing to score"),
        (["backtest", "in.csv", "--from", "2026-01-10", "--delivery-every", "2d", "--delay", "1h"], "the most is 48"),
        (["train", "in.csv", "--output", "."], "something other than a model"),
        (["train", "in.csv", "--output", "model", "--until", "2026-01-06"], "too little data"),
        (["simulate", "--meters", "0", "--days", "1", "--output", "out.csv"], "must be from 1 to"),
        pytest.param(
            ["forecast", "in.csv", "--output", "out.csv", "--device", "cuda"],
            "finds no GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
        ),
    ],
)
def test_bad_input_ends_in_one_line_and_harms_no_file(cli, readings, arguments, message):
    Path("out.csv").write_text("earlier work")
    result = cli(*arguments)
    assert result.status == 2
    assert message in result.err.splitlines()[-1]
    assert Path("out.csv").read_text() == "earlier work"
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "out.csv"]


def test_hours_that_straddle_the_calendars_are_refused(cli):
    cli("simulate", "--meters", 1, "--days", 2, "--interval", "1h", "--timezone", "Asia/Kolkata", "--output", "in.csv")
    assert "check timezone" in cli("forecast", "in.csv", "--output", "out.csv").err
    assert cli("forecast", "in.csv", "--output", "out.csv", "--timezone", "Asia/Kolkata").status == 0


@pytest.mark.parametrize("command", [["run", "--set", "metrics.port=0"], ["replay", "in.csv"]])
def test_a_broker_that_is_down_gives_one_line(cli, readings, command):
    address = f"127.0.0.1:{free_port()}"
    result = cli(*command, "--set", f"kafka.bootstrap_servers={address}", "--set", "kafka.timeout=1s")
    assert result.status == 1
    (line,) = result.err.splitlines()
    assert line.startswith(f"metercast: no Kafka broker answered at {address} within 1 s; start it, or set kafka.boot")


def test_train_keeps_the_better_model_and_hides_later_data(cli, readings, ticking_clock):
    result = cli("train", readings, "--output", "model", "--until", "2026-01-12", "--minutes", 0.05)
    training = json.loads(Path("model/model.json").read_text())["training"]
    before = training["validation_error_before"]
    after = training["validation_error_after"]
    assert f"{before:.4f} before, {after:.4f} after" in result.out
    assert after <= before
    assert training["last_hour"] == "2026-01-11T23:00:00Z"
    assert (load_model("model").model.name == load_model("hybrid").model.name) == (training["steps"] == 0)
    cli("forecast", readings, "--output", "out.csv", "--model", "model")
    assert pd.read_csv("out.csv")["model"].iloc[-1] == load_model("model").model.name


def scores_of(cli, *arguments):
    document = json.loads(cli("backtest", "in.csv", "--from", "2026-01-14", "--json", *arguments).out)
    return {name: pd.DataFrame(rows) for name, rows in document.items() if name.startswith("by_")}


def hourly_actuals():
    table = pd.read_csv("in.csv", parse_dates=["timestamp"])
    return table.groupby(["meter_id", table["timestamp"].dt.floor("h").rename("target_start")])["kwh"].sum()


def test_backtest_scores_what_forecast_writes(cli, readings):
    cli("forecast", readings, "--output", "out.parquet", "--from", "2026-01-14")
    both = pd.read_parquet("out.parquet").join(hourly_actuals().rename("y"), on=KEY[:2], how="inner")
    y = both["y"]
    scale = both.groupby("meter_id")["y"].transform(lambda hours: hours.diff().abs().mean())
    losses = [np.maximum(q / 100 * (y - both[f"q{q}"]), (q / 100 - 1) * (y - both[f"q{q}"])) for q in (10, 50, 90)]
    wanted = {
        "hours": 5 * 72,
        "mae": (y - both["q50"]).abs().mean(),
        "mse": ((y - both["kwh"]) ** 2).mean(),
        "rmse": ((y - both["kwh"]) ** 2).mean() ** 0.5,
        "mape": 100 * ((y - both["q50"]) / y).abs().mean(),
        "r2": 1 - ((y - both["kwh"]) ** 2).sum() / ((y - y.mean()) ** 2).sum(),
        "scaled_mae": ((y - both["q50"]).abs() / scale).mean(),
        "pinball": 2 * (sum(losses) / 3 / scale).mean(),
        "coverage": y.between(both["q10"], both["q90"]).mean(),
        "bias": (both["kwh"] - y).sum() / y.abs().sum(),
    }
    scores = scores_of(cli)
    assert scores["by_model"].iloc[0][list(wanted)].to_dict() == pytest.approx(wanted, rel=1e-3, abs=1e-6)
    assert list(scores["by_model"]["forecaster"][1:]) == [*BASELINES, "linear"]
    assert (len(scores["by_meter"]), len(scores["by_hour_of_day"])) == (7 * 5, 7 * 24)


@pytest.mark.parametrize(
    ("flags", "ages"),
    [
        (["--delay", "30min"], [2, 2, 2, 2]),
        (["--delivery-every", "4h"], [1, 2, 3, 4]),
        (["--delivery-every", "4h", "--delay", "30min"], [5, 2, 3, 4]),
    ],
)
def test_backtest_of_a_late_feed_uses_only_what_had_arrived(cli, readings, flags, ages):
    actuals = hourly_actuals().unstack(0).to_numpy()
    hours = np.arange(9 * 24, 12 * 24)
    wanted = np.abs(actuals[hours] - actuals[hours - np.tile(ages, 18)]).mean()
    last_hour = scores_of(cli, *flags)["by_model"].set_index("forecaster").loc["last_hour"]
    assert (last_hour["hours"], last_hour["mae"]) == (5 * 72, pytest.approx(wanted, rel=1e-5))


def test_a_meter_whose_interval_is_unknown_is_left_out_and_named_in_a_note(cli, readings):
    with Path(readings).open("a") as file:
        file.write("new,2026-01-16T23:45:00Z,1,,,\n")
    pd.read_csv(readings).drop(columns="interval_s").to_csv(readings, index=False)
    assert "1 more readings were left out" in cli("forecast", readings, "--output", "out.csv").err
    assert pd.read_csv("out.csv")["meter_id"].value_counts().tolist() == [12 * 24] * 5


def test_backtest_does_not_score_a_forecast_that_came_after_its_hour_began(cli, readings):
    table = pd.read_csv(readings)
    table[table["timestamp"] != "2026-01-15T10:45:00Z"].to_csv(readings, index=False)
    # Ten o'clock is incomplete, and the forecast for eleven had to wait for the reading that ends at 11:15.
    assert scores_of(cli)["by_model"]["hours"][0] == 5 * 70
