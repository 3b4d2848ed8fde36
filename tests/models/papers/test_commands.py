"""The papers' models through the commands."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest

from metercast.models.folder import load_model
from metercast.models.registry import ARCHITECTURES

pytestmark = pytest.mark.slow  # these train models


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
