"""`replay` and `run` on a real Apache Kafka."""

import base64
import json
import shutil
import signal
import subprocess
import time
import zlib
from pathlib import Path

import pandas as pd
import pytest
from kafka import KafkaProducer, TopicPartition

from stream.transport.partitioning import Partitioner
from tests.support import assert_same_forecasts, free_port, require, wait_for

METERS, DAYS = 24, 8
TOTAL = METERS * DAYS * 24


@pytest.fixture
def wanted(cli, tmp_path):
    """Writes all.csv and its halves, and gives what `forecast` makes of it."""
    cli("simulate", "--meters", METERS, "--days", DAYS, "--output", "all.csv")
    table = pd.read_csv("all.csv")
    table.loc[table.sample(40, random_state=0).index, "kwh"] = [float("nan"), 65535] * 20
    table.to_csv("all.csv", index=False)
    # The cut falls inside an hour.
    table[: len(table) // 2 + 30].to_csv("first.csv", index=False)
    table[len(table) // 2 + 30 :].to_csv("second.csv", index=False)
    cli("forecast", "all.csv", "--output", "wanted.parquet")
    return pd.read_parquet("wanted.parquet")


def reading(meter_id, hour, **fields):
    stamp = (pd.Timestamp("2026-01-05", tz="UTC") + pd.Timedelta(hours=hour)).isoformat()
    return json.dumps({"meter_id": meter_id, "timestamp": stamp, "kwh": 1.5, "interval_s": 3600} | fields).encode()


def test_a_restart_between_two_replays_even_with_the_groups_offsets_gone(service, wanted):
    service.start("replay", "first.csv").finish()
    service.start("run", "--until-idle").finish()
    service.admin().delete_groups([service.group])
    service.start("replay", "second.csv").finish()
    assert f"restored {METERS} meters" in service.start("run", "--until-idle").finish().output
    assert_same_forecasts(service.forecasts(), wanted)


def test_workers_stopped_and_killed_half_way(service, wanted):
    service.start("replay", "all.csv").finish()
    for how, status in ((signal.SIGTERM, 0), (signal.SIGKILL, -9)):
        worker = service.start("run", kafka__max_messages=50)
        worker.wait_for_forecasts(TOTAL // 20)
        assert worker.metric("lag_messages") > 0
        worker.finish(status, how)
    service.start("run", "--until-idle").finish()
    assert_same_forecasts(service.forecasts(), wanted)


def test_a_second_worker_takes_over_partitions_and_gives_them_back(service, wanted):
    first = service.start("run", kafka__max_messages=20)
    service.start("replay", "first.csv").finish()
    first.wait_for_forecasts(50)
    second = service.start("run", kafka__max_messages=200)
    wait_for(lambda: 0 < second.metric("meters") < METERS)
    service.start("replay", "second.csv").finish()
    second.wait_for_forecasts(50)
    # Frozen past its session, it wakes as a zombie whose work must be refused.
    second.popen.send_signal(signal.SIGSTOP)
    wait_for(lambda: first.metric("meters") == METERS)
    second.popen.send_signal(signal.SIGCONT)
    wait_for(lambda: first.metric("meters") < METERS)
    for worker in (first, second):
        worker.finish(how=signal.SIGTERM)
    service.start("run", "--until-idle").finish()
    assert_same_forecasts(service.forecasts(), wanted)


def test_a_worker_outlasts_a_broker_restart(service, wanted):
    service.start("replay", "first.csv").finish()
    worker = service.start("run", kafka__timeout="2s")
    # Between transactions: a lone broker that goes down inside a commit can drop its markers, and leave it hanging.
    wait_for(lambda: worker.metric("meters") == METERS and worker.metric("lag_messages") == 0)
    time.sleep(1)
    service.broker.stop()
    try:
        wait_for(lambda: worker.get("/readyz")[0] == 503)
        assert worker.get("/healthz")[0] == 200
    finally:
        service.broker.start()
    service.start("replay", "second.csv").finish()
    worker.wait_for_forecasts(TOTAL)
    worker.finish(how=signal.SIGTERM)
    assert_same_forecasts(service.forecasts(), wanted)


def test_unusable_messages_are_rejected_and_the_rest_is_served(service):
    bad = {
        b"not JSON": "not_json",
        b"\xff\xfe": "not_json",
        b'{"timestamp": "2026-01-05T00:00:00Z", "kwh": 1}': "invalid_field",
        reading("m", 1, timestamp="noon"): "invalid_field",
        reading("m", 1, kwh="1.5"): "invalid_field",
        reading("m", 1, timestamp="1970-01-01T00:00:00Z"): "out_of_range",
        reading("m", 0.5): "misaligned",
        reading("m", -100): "too_late",
    }
    mixed = [value for hour, wrong in enumerate(bad) for value in (reading("m", hour), wrong)]
    partition = Partitioner(4).place(b"m")
    service.produce([*((b"m", value) for value in [*mixed, b'"' * 900_000]), (None, reading("m", 8), partition)])
    service.start("run", "--until-idle").finish()
    assert list(service.forecasts()["last_hour_kwh"]) == [1.5] * len(bad)
    *rejected, huge, unkeyed = sorted(
        (record for _, record in service.read("rejected")), key=lambda record: record["offset"]
    )
    values = [r["value"].encode() if "value" in r else base64.b64decode(r["value_base64"]) for r in rejected]
    assert dict(zip(values, (record["reason"] for record in rejected), strict=True)) == bad
    assert [(r["topic"], r["offset"]) for r in rejected] == [(service.topics["readings"], n) for n in range(1, 16, 2)]
    assert (huge["truncated"], unkeyed["reason"]) == (True, "no_key")


@pytest.mark.parametrize(
    ("messages", "cause"),
    [([(None, reading("m", 0))], "without a key"), ([(b"m", reading("m", n), n) for n in range(4)], "no single known")],
    ids=["unkeyed", "two partitions"],
)
def test_a_meter_that_may_be_split_over_partitions_stops_the_worker(service, messages, cause):
    service.produce(messages)
    assert cause in service.start("run", "--until-idle").finish(2).output.splitlines()[-1]


def test_replay_follows_the_hash_that_the_topic_uses(service, wanted):
    keys = [f"live-{number}".encode() for number in range(20)]
    service.produce([(key, reading(key.decode(), 0), zlib.crc32(key) % 4) for key in keys])
    service.start("replay", "first.csv").finish()
    placed = {(key, partition) for key, _, partition in service.read("readings", with_partitions=True)}
    assert placed == {(key, zlib.crc32(key.encode()) % 4) for key, _ in placed}
    assert len(placed) == 20 + METERS


def test_replay_at_a_speed_takes_the_scaled_time_and_does_not_wait_for_a_wild_stamp(service, cli):
    cli("simulate", "--meters", 2, "--days", 1, "--output", "day.csv")
    with Path("day.csv").open("a") as file:
        file.write("sim-000001,2099-01-01T00:00:00Z,1,900,,\n")
    began = time.monotonic()
    assert cli("replay", "day.csv", "--speed", 43200, "--config", "settings.yaml").status == 0
    assert time.monotonic() - began > 1.97


def test_lost_input_changed_settings_and_new_partitions_are_refused(service):
    service.produce([(b"m", reading("m", 0), 2)])
    service.start("run", "--until-idle", topics__check_keys=False).finish()
    service.produce([(b"m", reading("m", hour), 2) for hour in (1, 2, 3)])
    assert "made with timezone UTC" in service.start("run", "--timezone", "Asia/Tokyo").finish(2).output
    service.admin().delete_records({TopicPartition(service.topics["readings"], 2): 3})
    assert "2 messages were deleted before they were read" in service.start("run").finish(1).output
    service.admin().create_partitions({service.topics["readings"]: 6})
    assert "has 6 partitions" in service.start("run").finish(2).output


def test_a_transactional_feed_whose_markers_expire(service):
    topic, place = service.topics["readings"], Partitioner(4).place(b"m")
    service.produce([])
    with KafkaProducer(bootstrap_servers=service.broker.address, transactional_id=service.group) as producer:
        producer.init_transactions()
        for hour, end in enumerate([producer.commit_transaction, producer.abort_transaction]):
            producer.begin_transaction()
            producer.send(topic, reading("m", hour), b"m").get(30)
            end()
    service.start("run", "--until-idle").finish()
    service.admin().delete_records({TopicPartition(topic, place): 4})
    service.start("run", "--until-idle").finish()
    assert list(service.forecasts()["target_start"]) == ["2026-01-05T01:00:00Z"]


def test_prometheus_scrapes_the_worker(service, wanted, tmp_path):
    require(shutil.which("prometheus") and shutil.which("promtool"), "needs Prometheus: `apt install prometheus`")
    worker = service.start("run", "--from", "2026-01-12", online__snarimax=True)
    service.start("replay", "all.csv").finish()
    wait_for(lambda: worker.metric("readings_total", outcome="accepted") == TOTAL * 4)
    assert worker.get("/readyz")[0] == 200
    assert worker.metric("replaced_readings_total") == 40
    published, last_hour, snarimax = (
        worker.metric("scaled_error_total", forecaster=name) for name in ("published", "last_hour", "snarimax")
    )
    assert 0 < published < min(last_hour, snarimax)
    subprocess.run(["promtool", "check", "metrics"], input=worker.get("/metrics")[1], text=True, check=True)

    job = {"job_name": "w", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{worker.port}"]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address={address}"]
    server = service.enter_context(subprocess.Popen(["prometheus", *options], stderr=subprocess.DEVNULL))
    service.callback(server.kill)
    query = ["promtool", "query", "instant", f"http://{address}", "sum(metercast_forecasts_total)"]
    wait_for(lambda: f"=> {METERS * 25} @" in subprocess.run(query, capture_output=True, text=True, check=False).stdout)
