"""The papers' experiments, in their quick form."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metercast.cli.parser import PAPERS
from tests.support.environment import SHARED
from tests.support.feeds import DAY_SHAPE

pytestmark = pytest.mark.slow  # these train models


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
