"""Saving and loading a `Forecaster`."""

import stat
import zipfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metercast
from tests.metercast.api.test_forecaster import weather_of
from tests.support.forecasts import assert_same_forecasts

pytestmark = pytest.mark.filterwarnings("ignore::metercast.DataWarning")


def test_a_saved_state_has_the_settings_the_meters_table_and_the_weather(plain, monkeypatch):
    meters = pd.DataFrame({"meter_id": ["1", "2"], "multiplier": [40, 1], "weather_station": "s"})
    keywords = {
        "meters": meters,
        "timezone": "Europe/Vienna",
        "horizon": 3,
        "start": "2026-01-07",
        "interval": timedelta(minutes=15),
    }
    keywords |= {"cleaning": {"sentinels": [plain["kwh"][700]]}, "limits": {"meters": 3}}
    live = metercast.Forecaster(weather=weather_of(0, 30), **keywords)
    live.update(plain[:300], weather=weather_of(20, 60))
    live.save("state")
    monkeypatch.setenv("METERCAST_HORIZON", "5")
    got = metercast.Forecaster.load("state").update(plain[300:], weather=weather_of(60, 72))
    assert_same_forecasts(got, metercast.forecast(plain, weather=weather_of(0, 72), **keywords))


def test_load_takes_other_settings_unless_the_state_depends_on_them(plain):
    live = metercast.Forecaster(timezone="Europe/Vienna")
    live.update(plain[:-3])
    live.save("state")
    assert metercast.Forecaster.load("state", horizon=2).update(plain[-1:])["horizon"].tolist() == [1, 2]
    with pytest.raises(metercast.InputError, match="saved with timezone Europe/Vienna, which cannot be changed"):
        metercast.Forecaster.load("state", timezone="UTC")


def test_load_takes_weather_and_a_start(plain):
    live = metercast.Forecaster(weather_station="s", weather=weather_of(0, 30))
    live.update(plain[:300])
    live.save("state")
    got = metercast.Forecaster.load("state", weather=weather_of(30, 72), start="2026-01-07").update(plain[300:])
    wanted = metercast.forecast(plain, weather_station="s", weather=weather_of(0, 72), start="2026-01-07")
    assert_same_forecasts(got, wanted)


def test_saving_is_private_and_atomic(plain, monkeypatch):
    live = metercast.Forecaster()
    live.save("state")
    earlier = Path("state").read_bytes()
    assert stat.S_IMODE(Path("state").stat().st_mode) == 0o600
    live.update(plain)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("metercast.api.saved_state.os.fsync", fail)
    with pytest.raises(OSError, match="No space"):
        live.save("state")
    assert [path.name for path in Path().iterdir()] == ["state"]
    assert Path("state").read_bytes() == earlier


def test_a_damaged_state_is_refused_or_unharmed(plain):
    live = metercast.Forecaster(weather_station="s", weather=weather_of(0, 72))
    live.update(plain[:-3])
    live.save("state")
    wanted = live.update(plain[-3:])
    saved = Path("state").read_bytes()
    rng = np.random.default_rng(0)
    refusals = 0
    for place in [*rng.integers(0, len(saved), 40), *range(len(saved) - 100, len(saved), 5)]:
        for damaged in (saved[:place], saved[:place] + bytes([saved[place] ^ 0xFF]) + saved[place + 1 :]):
            Path("state").write_bytes(damaged)
            try:
                loaded = metercast.Forecaster.load("state")
            except metercast.InputError:
                refusals += 1
            else:
                assert_same_forecasts(loaded.update(plain[-3:]), wanted)
    assert refusals > 90


def test_a_state_of_a_later_version_is_refused():
    with zipfile.ZipFile("state", "w") as archive:
        archive.writestr("forecaster.json", '{"format": 2}')
    with pytest.raises(metercast.InputError, match="it has format 2 and this version reads 1; upgrade metercast"):
        metercast.Forecaster.load("state")
