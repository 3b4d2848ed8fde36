"""Changing a running worker's model."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from metercast.models.folder import WEIGHTS, folder_of, load_model
from tests.support.forecasts import assert_same_forecasts
from tests.support.service import DAYS, METERS
from tests.support.waiting import wait_for


@pytest.mark.parametrize("service", ["confluent"], indirect=True)
def test_a_candidate_is_scored_in_shadow_then_served_and_a_broken_one_is_refused(service, wanted, run, cli):
    def configure(**changes):
        path = service.folder / "settings.yaml"
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | changes))

    worker = service.start("run")
    assert cli("train", "all.csv", "--model", "lightgbm", "--output", "candidate").status == 0
    cli("forecast", "all.csv", "--model", "candidate", "--output", "candidate.parquet")
    shutil.copytree(folder_of("hybrid"), "broken")
    Path("broken", WEIGHTS).write_bytes(b"half a copy")
    shipped = load_model("hybrid").model.name
    candidate = load_model("candidate").model.name

    wait_for(lambda: worker.metric("model_info", model=shipped))
    configure(model="broken", shadow_model="candidate")
    wait_for(lambda: worker.metric("model_info", model=shipped, shadow=candidate))
    assert worker.metric("refused_models_total") == 1
    run("replay", "first.csv")
    worker.wait_for_forecasts(half := METERS * DAYS * 12)
    scored = [worker.metric("scored_forecasts_total", forecaster=name) for name in ("shadow", "network")]
    assert scored[0] == scored[1] > 0

    configure(model="candidate", shadow_model="")
    wait_for(lambda: worker.metric("model_info", model=candidate))
    run("replay", "second.csv")
    worker.wait_for_forecasts(2 * half)
    assert worker.metric("restored_partitions_total") == 4
    worker.finish(how=signal.SIGTERM)

    got = service.forecasts().sort_values("target_start", kind="stable")
    assert_same_forecasts(got[:half], wanted.sort_values("target_start")[:half])
    assert set(got[half:]["basis"]) == {"model"}  # no history was lost
    # Only its blend with the baselines remembers the old model.
    later = pd.read_parquet("candidate.parquet").sort_values(["target_start", "meter_id"])[half:]
    got = got[half:].sort_values(["target_start", "meter_id"])
    assert list(got["model"]) == list(later["model"])
    assert np.abs(got["q50"].to_numpy() - later["q50"]).mean() < 0.1 * later["q50"].abs().mean()
