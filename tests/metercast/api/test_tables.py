import re
from datetime import timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import metercast

VIENNA = "Europe/Vienna"
COLUMNS = ["meter_id", "timestamp", "kwh"]


def naive(frame):
    return frame.assign(timestamp=frame["timestamp"].dt.tz_convert(VIENNA).dt.tz_localize(None))


def with_date_and_time(frame):
    stamps = naive(frame)["timestamp"]
    return frame.drop(columns="timestamp").assign(date=stamps.dt.date, time=stamps - stamps.dt.normalize())


def wide(frame):
    return frame.astype({"meter_id": int}).pivot(index="timestamp", columns="meter_id", values="kwh")


def nixtla(frame):
    return frame.set_axis(["unique_id", "ds", "y"], axis=1)


SHAPES = {
    "plain": (lambda frame: frame, {}),
    "shuffled": (lambda frame: frame.sample(frac=1, random_state=0), {}),
    "a list": (lambda frame: [frame[:100], frame[:0], frame[100:]], {}),
    "arrow": (pa.Table.from_pandas, {}),
    "arrow in chunks": (lambda frame: pa.Table.from_batches(pa.table(frame).to_batches(100)), {}),
    "an arrow stream": (lambda frame: pa.table(frame).to_reader(100), {}),
    "nixtla": (nixtla, {}),
    "nixtla with a regressor": (lambda frame: nixtla(naive(frame)).assign(price=3.5), {"timezone": VIENNA}),
    "nixtla in Wh": (lambda frame: nixtla(frame.assign(kwh=frame["kwh"] * 1000)), {"unit": "Wh"}),
    "a DatetimeIndex": (lambda frame: frame.set_index("timestamp").rename_axis(None), {}),
    "an index that is also a column": (lambda frame: frame.set_index("timestamp", drop=False), {}),
    "a MultiIndex": (lambda frame: frame.set_index(["meter_id", "timestamp"]), {}),
    "an unnamed MultiIndex": (lambda frame: frame.set_index(["meter_id", "timestamp"]).rename_axis([None, None]), {}),
    "a Series": (lambda frame: frame.set_index(["meter_id", "timestamp"])["kwh"], {}),
    "naive stamps": (naive, {"timezone": VIENNA}),
    "local stamps": (lambda frame: frame.assign(timestamp=frame["timestamp"].dt.tz_convert(VIENNA)), {}),
    "a fixed offset": (
        lambda frame: frame.assign(timestamp=frame["timestamp"].dt.tz_convert(timezone(timedelta(hours=-5)))),
        {},
    ),
    "periods": (
        lambda frame: frame.assign(timestamp=naive(frame)["timestamp"].dt.to_period("15min")),
        {"timezone": VIENNA},
    ),
    "dates and times of day": (with_date_and_time, {"timezone": VIENNA}),
    "categories": (lambda frame: frame.astype("category"), {}),
    "whole-numbered ids": (lambda frame: frame.astype({"meter_id": int}), {}),
    "ids that became floats": (lambda frame: frame.astype({"meter_id": float}), {}),
    "nullable types": (lambda frame: frame.astype({"meter_id": "Int64", "kwh": "Float64"}), {}),
    "arrow types": (lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype), {}),
    "objects": (lambda frame: frame.astype(object).assign(notes=[{"a": 1}] * len(frame)), {}),
    "decimals": (lambda frame: frame.assign(kwh=frame["kwh"].astype(str).map(Decimal)), {}),
    "text": (lambda frame: frame.astype(str), {}),
    "float32": (lambda frame: frame.astype({"kwh": np.float32}), {}),
    "wide": (wide, {"wide": True, "unit": "kWh"}),
    "a Series for each meter": (
        lambda frame: [series for _, series in wide(frame).items()],
        {"wide": True, "unit": "kWh"},
    ),
    "unstacked": (lambda frame: frame.set_index(["timestamp", "meter_id"]).unstack(), {"wide": True, "unit": "kWh"}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", SHAPES)
def test_a_table_of_any_shape_gives_the_same_readings(plain, shape):
    reshape, keywords = SHAPES[shape]
    given = reshape(plain)
    copy = given.copy() if isinstance(given, pd.DataFrame) else None
    readings = metercast.read(given, **keywords).sort_values(["timestamp", "meter_id"], ignore_index=True)
    pd.testing.assert_frame_equal(readings[COLUMNS], plain, rtol=1e-6)
    assert set(readings["interval_s"]) == {900}
    if copy is not None:
        pd.testing.assert_frame_equal(given, copy)
        assert not given.attrs


def test_a_series_without_ids_is_one_meter(plain):
    series = plain[plain["meter_id"] == "1"].set_index("timestamp")["kwh"].rename(None)
    readings = metercast.read(series, unit="kW")
    assert set(readings["meter_id"]) == {"meter"}
    np.testing.assert_allclose(readings["kwh"], series / 4)


@pytest.mark.parametrize("dtype", [float, "Float64", object, "category"])
def test_a_missing_value_stays_missing(plain, dtype):
    plain.loc[5, "kwh"] = np.nan
    assert np.flatnonzero(metercast.read(plain.astype({"kwh": dtype}))["kwh"].isna()).tolist() == [5]


def test_a_list_may_mix_paths_and_tables(plain, tmp_path):
    plain[:300].to_csv("a.csv", index=False)
    plain[300:600].to_parquet("b.parquet")
    pd.testing.assert_frame_equal(metercast.read(["a.csv", tmp_path / "b.parquet", plain[600:]])[COLUMNS], plain)


def changed(frame, row, column, value):
    frame = frame.astype({column: object})
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame[:0], "readings: there are no readings"),
        (lambda frame: pd.DataFrame(), "readings: there are no readings"),
        (lambda frame: [], "the list is empty"),
        (lambda frame: None, "expected a DataFrame, an Arrow table or a path, not NoneType"),
        (lambda frame: frame.to_numpy(), "not ndarray"),
        (lambda frame: [frame, 3], "readings[1]: expected"),
        (lambda frame: [series for _, series in wide(frame).items()], "pass `wide` if each is a meter"),
        (naive, "no UTC offset; name their zone with `timezone`"),
        (lambda frame: changed(frame, 7, "kwh", "much"), "readings, row 7: kwh is 'much'"),
        (lambda frame: changed(frame, 7, "meter_id", None), "readings, row 7: meter_id must have"),
        (lambda frame: changed(frame, 7, "timestamp", pd.Timestamp("2026-01-05")), "row 7: the stamps have no UTC"),
        (lambda frame: frame.assign(timestamp=frame["timestamp"].where(frame.index != 7)), "row 7: timestamp is empty"),
        (lambda frame: frame.rename(columns={"kwh": "load"}), "gives no unit; pass `unit`"),
        (lambda frame: frame.drop(columns="meter_id"), "name their column with `meter_column`"),
        (lambda frame: frame.assign(kwh=frame["kwh"].cumsum()), "pass `cumulative`, or `cumulative=False`"),
        (lambda frame: frame.assign(kwh=[[1]] * len(frame)), "row 0: kwh is '[1]'"),
        (lambda frame: pd.concat([frame, frame["kwh"]], axis=1), "'kwh'"),
    ],
)
def test_a_table_is_checked_as_a_file_is(plain, spoil, message):
    with pytest.raises(metercast.InputError, match=re.escape(message)):
        metercast.read(spoil(plain))
