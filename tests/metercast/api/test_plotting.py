from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metercast


def drawn(axes, label):
    (line,) = [line for line in axes.lines if line.get_label().startswith(label)]
    return pd.Series(line.get_ydata(), pd.to_datetime(line.get_xdata(), utc=True))[::2]


def test_the_picture_has_the_hourly_load_and_the_freshest_forecasts(plain):
    meters = pd.DataFrame({"meter_id": ["2"], "multiplier": [40]})
    forecasts = metercast.forecast(plain, horizon=24, meters=meters)
    figure = metercast.plot(plain, forecasts, meter_id=2, meters=meters)
    (axes,) = figure.axes
    hours = plain[plain["meter_id"] == "2"].resample("1h", on="timestamp")["kwh"].sum()
    np.testing.assert_allclose(drawn(axes, "actual"), 40 * hours, rtol=1e-5)
    assert drawn(axes, "actual").index.tolist() == hours.index.tolist()
    freshest = forecasts[forecasts["meter_id"] == "2"].groupby("target_start")["kwh"].last()
    assert drawn(axes, "forecast").to_dict() == freshest.to_dict()
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("error::metercast.DataWarning")
def test_the_load_is_drawn_with_the_multipliers_of_the_forecasts(plain):
    meters = pd.DataFrame({"meter_id": ["2"], "multiplier": [40]})
    hours = plain[plain["meter_id"] == "2"].resample("1h", on="timestamp")["kwh"].sum()
    hourly = metercast.forecast(plain, horizon=24, latest=True, meters=meters)
    daily = metercast.Forecaster(daily=True, meters=meters).update(plain)
    for forecasts in (hourly, daily[-30:]):
        (axes,) = metercast.plot(plain, forecasts, meter_id=np.array(2)).axes
        np.testing.assert_allclose(drawn(axes, "actual"), 40 * hours, rtol=1e-5)

    hourly.assign(last_hour_kwh=hourly["last_hour_kwh"].mask(hourly["meter_id"] == "3")).to_csv("out.csv", index=False)
    metercast.plot(plain, "out.csv", meters=meters)
    with pytest.warns(metercast.DataWarning, match="forecasts of 2 were made from another load .* same `meters`"):
        metercast.plot(plain, "out.csv")


def test_a_meter_without_an_hour_gets_a_panel_that_says_so(plain):
    readings = [plain, plain[::3].assign(meter_id="null", kwh=np.nan)]
    figure = metercast.plot(readings, metercast.forecast(plain, latest=True), meter_id=["1", "null"])
    assert [[text.get_text() for text in axes.texts] for axes in figure.axes] == [[], ["no complete hour"]]
    assert not len(figure.axes[1].get_xticks())


def test_a_days_forecast_is_spread_over_its_hours(plain):
    days = metercast.forecast(plain, daily=True, latest=True)
    hours = drawn(metercast.plot(plain, days, meter_id="1").axes[0], "forecast")
    assert (len(hours), hours.index[0]) == (24, days["day_start"][0])
    assert hours.sum() == pytest.approx(days["kwh"][0])


def test_of_many_meters_the_first_four_are_drawn(cli, plain):
    many = pd.concat([plain, plain.assign(meter_id=plain["meter_id"] + r"$\frac$")])
    many.to_csv("in.csv", index=False)
    cli("forecast", "in.csv", "--latest", "--output", "out.csv")
    figure = metercast.plot("in.csv", "out.csv", output="out.svg", timezone="Europe/Vienna")
    assert [axes.get_title("left") for axes in figure.axes] == ["1", r"1$\frac$", "2", r"2$\frac$"]
    assert figure.axes[-1].get_xlabel() == "time in Europe/Vienna; 4 of 6 meters"
    assert "<svg" in Path("out.svg").read_text()


def test_readings_alone_are_drawn_on_the_clock_that_they_were_read_in(plain):
    figure = metercast.plot(metercast.read(plain, timezone="Asia/Kolkata"), meter_id=["3", "1"])
    assert [len(drawn(axes, "actual")) for axes in figure.axes] == [72, 72]
    assert figure.axes[-1].get_xlabel() == "time in Asia/Kolkata"
