import pandas as pd
import pytest

from metercast.producers.records import readings_table
from tests.support.feeds import fleet


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plain():
    """Three meters' quarter-hours over three days, as `meter_id`, `timestamp` and `kwh`. The ids are 1, 2 and 3."""
    frame = readings_table(fleet(3, 3)).to_pandas()
    meter_ids = frame["meter_id"].str[-1]
    return pd.DataFrame({"meter_id": meter_ids, "timestamp": frame["timestamp"], "kwh": frame["kwh"].abs().round(3)})
