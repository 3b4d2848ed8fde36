"""`state export`, `import` and `erase` on the real broker."""

import shutil
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
from confluent_kafka import Producer

from metercast.consumers.admin.exporting import export_state
from metercast.consumers.admin.importing import import_state
from metercast.consumers.admin.maintenance import RunningWorkers
from tests.support.environment import ROOT
from tests.support.forecasts import assert_same_forecasts
from tests.support.service import METERS, only, reading
from tests.support.waiting import wait_for


@pytest.mark.parametrize(
    ("service", "move"),
    [("confluent", "group"), ("confluent", "topic"), ("kafka-python", "partitions")],
    indirect=["service"],
)
def test_meters_move_with_no_forecast_lost_or_doubled(service, wanted, run, move):
    run("replay", "first.csv")
    run("run", "--until-idle")
    new = {"kafka__group_id": f"{service.group}-new"}
    if move == "topic":
        new |= {"topics__readings": f"{service.group}.wider", "topics__partitions": 7}
    if move == "partitions":
        service.produce([(b"left", reading("left", 0))])  # unread, in partition 0 of 4, and it now belongs in 2
        service.admin().create_partitions({service.topics["readings"]: 6})
        assert "has 6 partitions" in run("run", status=2).err
    assert f"{METERS} meters" in run("state", "export", "--output", "state.zip").out
    assert Path("state.zip").stat().st_mode & 0o077 == 0
    assert f"{METERS} meters" in run("state", "import", "state.zip", **new).out
    if move == "partitions":
        table = pd.read_csv("second.csv").to_json(orient="records", lines=True).splitlines()
        service.produce([(line.split('"')[3].encode(), line.encode()) for line in table])
    else:
        run("replay", "all.csv" if move == "topic" else "second.csv", **new)
    run("run", "--until-idle", **new)
    forecasts = service.forecasts()
    assert_same_forecasts(forecasts.query("meter_id != 'left'"), wanted)
    assert (forecasts["meter_id"] == "left").sum() == (move == "partitions")


@only("confluent")
def test_a_topic_that_grows_from_one_partition_keeps_its_producers_hash(service, wanted, run):
    topic = service.topics["readings"]
    new = {"kafka__group_id": f"{service.group}-new"}
    run("replay", "first.csv", topics__partitions=1)
    run("run", "--until-idle")
    run("state", "export", "--output", "state.zip")
    service.admin().create_partitions({topic: 5})
    wait_for(lambda: service.connect().partition_count(topic) == 5)
    assert "showing its hash" in run("state", "import", "state.zip", status=2, **new).err
    producer = Producer({"bootstrap.servers": service.broker.address})
    for line in pd.read_csv("second.csv").to_json(orient="records", lines=True).splitlines():
        producer.produce(topic, line, line.split('"')[3])
    producer.close()
    run("state", "import", "state.zip", **new)
    run("run", "--until-idle", **new)
    assert_same_forecasts(service.forecasts(), wanted)


@only("kafka-python")
def test_a_stored_export_opens_and_what_would_do_harm_is_refused(service, run, monkeypatch):
    shutil.copy(ROOT / "tests/fixtures/export-2.zip", "state.zip")
    Path("cut.zip").write_bytes(Path("state.zip").read_bytes()[:-30])
    assert "has no state" in run("state", "export", "--output", "none.zip", status=2).err
    assert "damaged" in run("state", "import", "cut.zip", status=2).err
    assert "made with timezone UTC" in run("state", "import", "state.zip", "--timezone", "Asia/Tokyo", status=2).err
    run("state", "import", "state.zip")
    assert "already has state" in run("state", "import", "state.zip", status=2).err
    service.produce([(b"m", reading("m", 399.75, kwh=0.5, interval_s=900))])
    worker = service.in_background(service.worker())
    wait_for(lambda: worker.progress.problem is None)
    assert wait_for(lambda: service.read("forecasts"))[0][1]["basis"] == "model"

    settings = service.settings()
    kafka = settings.kafka.model_copy(update={"session_timeout": timedelta(0)})
    client = service.connect()
    monkeypatch.delattr(type(client), "subscribe")  # Joining would rebalance the worker.
    with pytest.raises(RunningWorkers):
        export_state(client, kafka, settings.topics.readings, Path("again.zip"))
    with pytest.raises(RunningWorkers):
        import_state(client, kafka, settings.topics, settings.state_settings, Path("state.zip"), from_start=False)
