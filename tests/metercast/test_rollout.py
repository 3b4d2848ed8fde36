"""Changing a running worker's model."""

import shutil
import signal
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import yaml

from metercast.consumers.progress import Progress
from metercast.models.folder import folder_of, load_model
from metercast.models.folder_files import WEIGHTS
from metercast.monitoring.metrics import Metrics
from metercast.rollout import Rollout
from metercast.settings import load_settings
from metercast.stream.engine import Engine
from metercast.stream.site import Site
from tests.support.forecasts import assert_same_forecasts
from tests.support.models import save_changed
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


class Starting:
    """A worker's models at each stage of its start. The folders `first` and `second` hold two different ones."""

    def __init__(self, folder):
        self.config = folder / "settings.yaml"
        self.config.write_text("model: first")
        save_changed("hybrid", folder / "first", "age", 0.1)
        save_changed("hybrid", folder / "second", "age", 0.2)
        self._reload = partial(load_settings, self.config, {}, [], {})
        self._settings = self._reload()
        self.metrics = Metrics(self._settings, Progress(60))

    def open_models(self):
        self._rollout = Rollout(self._settings, self.config, self._reload)
        self.engine = Engine(Site(self._settings), self._rollout.model)

    def finish(self):
        self._rollout.start(self.engine, self.metrics)

    def check(self, **options):
        self._rollout.check(self.engine, self.metrics, **options)

    def serves(self, folder):
        name = load_model(folder).model.name
        return self.engine.model.name == name and self.metrics.total("model_info", model=name) == 1


@pytest.fixture
def starting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Starting(tmp_path)


def test_settings_that_are_edited_before_the_models_are_opened_are_applied(starting, caplog):
    starting.config.write_text("model: second\nshadow_model: first\nhorizon: 3")
    starting.open_models()
    starting.finish()
    assert starting.serves("second")
    assert starting.engine.shadow.model.name == load_model("first").model.name
    assert "the change of horizon takes effect at the next restart" in caplog.text


def test_a_folder_that_is_written_during_the_start_is_applied(starting):
    starting.open_models()
    save_changed("hybrid", Path("first"), "age", 0.2)
    starting.finish()
    assert starting.serves("second")


def test_an_edit_that_is_made_while_a_model_is_loaded_is_applied(starting, monkeypatch):
    def load_and_edit(name):
        starting.config.write_text("model: hybrid")
        return load_model(name)

    starting.open_models()
    starting.config.write_text("model: second")
    monkeypatch.setattr("metercast.models.trial.load_model", load_and_edit)
    starting.finish()
    starting.check(settle_s=1e6)
    assert starting.serves("second")
    starting.check(settle_s=0)
    assert starting.serves("hybrid")


@pytest.mark.parametrize("weight", [np.inf, 3e38])
def test_a_model_that_gives_no_numbers_is_refused_before_the_first_forecast(starting, cli, monkeypatch, weight):
    starting.open_models()
    starting.finish()
    save_changed("hybrid", Path("second"), "context.weight", weight)
    starting.config.write_text("model: second")
    for _ in range(2):
        starting.check(settle_s=0)
    assert starting.serves("first")
    assert starting.metrics.total("refused_models_total") == 1

    monkeypatch.setattr("metercast.cli.commands.run.connect", pytest.fail)
    result = cli("run", "--config", starting.config)
    assert result.status == 2
    assert "the model is damaged" in result.err


def test_an_unforeseen_error_in_a_new_model_does_not_stop_the_worker(starting, monkeypatch):
    starting.open_models()
    monkeypatch.setattr("metercast.models.trial.load_model", Mock(side_effect=MemoryError))
    starting.config.write_text("model: second")
    starting.finish()
    assert starting.serves("first")
    assert starting.metrics.total("refused_models_total") == 1
