"""Daily forecasts and their scores, through the commands."""

import json

import numpy as np
import pandas as pd
import pytest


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
