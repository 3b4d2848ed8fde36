import html
import json
import re
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest

import metercast
from metercast.producers.records import readings_table
from tests.support.feeds import fleet


def test_the_scores_are_those_of_the_command(cli, plain):
    plain.to_csv("in.csv", index=False)
    printed = cli("backtest", "in.csv", "--from", "2026-01-07", "--delivery-every", "4h", "--json").out
    result = metercast.backtest(plain, start="2026-01-07", delivery_every=timedelta(hours=4))
    wanted = pd.DataFrame(json.loads(printed)["by_model"]).set_index("forecaster")
    assert result.scores["scaled_mae"].to_dict() == pytest.approx(wanted["scaled_mae"].to_dict())
    assert result.scores_by("horizon").loc["last_hour", "hours"].to_dict() == dict.fromkeys([1, 2, 3, 4], 18)
    assert "last_hour" in repr(result)


@pytest.mark.slow
def test_a_notebook_gets_the_report_in_a_frame_of_its_own(plain):
    result = metercast.backtest(plain, "2026-01-07", report="report.html")
    frame = re.fullmatch(r'<iframe [^<>]*sandbox[^<>]* srcdoc="([^<>"]*)"></iframe>', result._repr_html_())
    assert html.unescape(frame[1]) == Path("report.html").read_text("utf-8")
    assert "<h1>Backtest of readings</h1>" in result.to_html()


@pytest.mark.filterwarnings("ignore:.*nothing better was found")
def test_a_trained_model_forecasts_and_is_not_scored_on_its_own_hours_in_silence(ticking_clock):
    readings = metercast.read(readings_table(fleet(5, 7)))
    tuned = metercast.train(readings, output="my-model", until=pd.Timestamp("2026-01-11"), minutes=0.01)
    assert tuned.facts["last_hour"] == "2026-01-10T23:00:00Z"
    assert set(metercast.forecast(readings, latest=True, model=tuned)["model"]) == {tuned.name}
    with pytest.warns(metercast.DataWarning, match="was trained on hours up to 2026-01-10T23:00:00Z"):
        assert metercast.backtest(readings, start="2026-01-10", models=[tuned]).scores.index[0] == tuned.name
