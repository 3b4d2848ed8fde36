"""`replay` and `run` on a real Apache Kafka."""

import base64
import itertools
import json
import shutil
import signal
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from confluent_kafka import Producer
from kafka import KafkaProducer, TopicPartition
from kafka.errors import BrokerResponseError

from metercast.consumers.worker import restorer
from metercast.stream.state import journal
from metercast.stream.transport.partitioning import Partitioner
from tests.support.environment import free_port, require
from tests.support.forecasts import assert_same_forecasts
from tests.support.service import DAYS, METERS, Service, count, only, reading
from tests.support.waiting import HANG_S, TooSlow, wait_for, with_the_shortest_timeout

TOTAL = METERS * DAYS * 24


def delete_the_group(service):
    client = service.connect()
    wait_for(lambda: client.member_count() == 0)
    service.admin().delete_groups([service.group])


def has_settled_with(admin, group_id, members):
    try:
        group = admin.describe_groups([group_id])[group_id]
    except BrokerResponseError:  # a new broker has no coordinator for groups yet
        return False
    return group["group_state"] == "Stable" and len(group["members"]) == members


@pytest.mark.parametrize("service", ["kafka-python"], indirect=True)
def test_a_restart_between_two_replays_even_with_the_groups_offsets_gone(service, wanted, run, caplog):
    caplog.set_level("INFO")
    run("replay", "first.csv")
    run("run", "--until-idle")
    delete_the_group(service)
    run("replay", "second.csv")
    run("run", "--until-idle")
    assert f"restored {METERS} meters" in caplog.text
    assert_same_forecasts(service.forecasts(), wanted)


def test_sigterm_ends_the_transaction_and_exits_0(service, wanted, run, monkeypatch):
    client = service.connect()
    with closing(client.transactions()) as transactions:
        kind = type(transactions)
    send = kind.send
    sends = itertools.count(1)

    def send_and_be_terminated(transactions, batches):
        send(transactions, batches)
        if next(sends) == 5:
            signal.raise_signal(signal.SIGTERM)

    run("replay", "all.csv")
    with monkeypatch.context() as patch:
        patch.setattr(kind, "send", send_and_be_terminated)
        run("run", kafka__max_messages=50)
    assert next(sends) == 6
    # A transaction that was left open would hold these up for longer than they wait.
    commits = [client.committed(service.topics["readings"], number, HANG_S) for number in range(4)]
    assert 0 < sum(commit.offset for commit in commits if commit) <= 5 * 50
    assert service.read("forecasts")
    run("run", "--until-idle")
    assert_same_forecasts(service.forecasts(), wanted)


def test_a_restore_does_not_stall_the_partitions_that_a_worker_has(service, wanted, run, monkeypatch):
    # A worker that is not told the group's offset in this time restores even a partition that it remembers.
    monkeypatch.setattr("metercast.consumers.worker.partitions.ASK_S", HANG_S)
    first = service.in_background(service.worker())
    second = service.in_background(service.worker())
    admin = service.admin()
    wait_for(lambda: has_settled_with(admin, service.group, members=2))
    run("replay", "first.csv")
    wait_for(lambda: count(first, "meters") + count(second, "meters") == METERS)
    own = count(first, "meters")
    restored = count(first, "restored_partitions_total")
    go_on = threading.Event()
    restore = restorer.restore
    monkeypatch.setattr(restorer, "restore", lambda *arguments: go_on.wait() and restore(*arguments))
    service.callback(go_on.set)
    second.stopping.set()
    wait_for(lambda: first.progress.problem == "restoring 2 partitions")

    run("replay", "second.csv")
    last_hour = wanted["target_start"].max()
    wait_for(lambda: (pd.to_datetime(service.forecasts()["target_start"]) == last_hour).sum() == own)
    assert first.progress.problem == "restoring 2 partitions"
    go_on.set()
    wait_for(lambda: count(first, "forecasts_total") + count(second, "forecasts_total") == TOTAL)
    assert count(first, "restored_partitions_total") == restored + 2
    assert_same_forecasts(service.forecasts(), wanted)


def test_a_restore_from_a_compacted_state_topic(service, wanted, run, monkeypatch):
    state = f"{service.group}.state"
    admin = service.admin()
    eager = {"segment.ms": 100, "min.cleanable.dirty.ratio": 0.001, "delete.retention.ms": 0}
    admin.create_topics(
        {
            state: {
                "num_partitions": 4,
                "configs": {"cleanup.policy": "compact", **{k: str(v) for k, v in eager.items()}},
            }
        }
    )
    monkeypatch.setattr(journal, "SMALLEST_IMAGE_BYTES", 4096)
    run("replay", "first.csv")
    run("run", "--until-idle", kafka__max_messages=60)
    client = service.connect()

    def oldest_offsets():
        return {
            number: messages.offsets[0]
            for number, messages in reversed(list(client.read(state, client.offsets(state, range(4)))))
            if messages.offsets
        }

    wait_for(lambda: min(oldest_offsets().values()) > 0)
    delete_the_group(service)  # and with it the note of where to start reading
    run("replay", "second.csv")
    run("run", "--until-idle")
    assert_same_forecasts(service.forecasts(), wanted)


@only("kafka-python")
def test_a_restore_that_is_cut_short_is_read_again(service, wanted, run, monkeypatch):
    run("replay", "first.csv")
    run("run", "--until-idle")
    kind = type(service.connect())
    short = set(range(4))
    read = kind.read

    def cut_short_once(client, topic, spans):
        if topic.endswith(".state") and short & spans.keys():
            short.difference_update(spans)
            spans = {number: span[: len(span) // 4] for number, span in spans.items()}
        return read(client, topic, spans)

    monkeypatch.setattr(kind, "read", cut_short_once)
    run("replay", "second.csv")
    run("run", "--until-idle")
    assert not short
    assert_same_forecasts(service.forecasts(), wanted)


def test_state_that_changes_while_it_is_read_is_read_again(broker, tmp_path, monkeypatch):
    def restore_while_another_worker_commits(*arguments):
        journal = restore(*arguments)
        monkeypatch.undo()
        service.produce([(b"m", reading("m", 1))])
        service.worker().run(None, until_idle=True)
        return journal

    with Service(broker, tmp_path, "confluent") as service:
        service.produce([])
        worker = service.worker()
        worker.state_topic.open(service.connect(), 4)
        restore = restorer.restore
        monkeypatch.setattr(restorer, "restore", restore_while_another_worker_commits)
        with closing(restorer.Restorer(worker.kafka, worker.topics.readings, worker.state_topic, {}, int)) as reader:
            journal, commit = reader.request(Partitioner(4).places([b"m"]).item(), None).result(HANG_S)
        assert (len(journal.store), journal.next_offset, commit.offset) == (1, 1, 1)


def test_a_state_topic_that_was_deleted_while_the_workers_were_stopped_stops_them(service, run):
    service.produce([(b"m", reading("m", 0))])
    run("run", "--until-idle")
    service.admin().delete_topics([f"{service.group}.state"])
    assert "state is incomplete" in run("run", "--until-idle", status=2).err


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (ZeroDivisionError(), "error"),
        (torch.OutOfMemoryError("CUDA out of memory"), "out_of_memory"),
        (None, "not_a_number"),
    ],
)
def test_a_failing_model_leaves_the_baselines_serving(broker, tmp_path, failure, cause):
    class Failing:
        name = "failing"

        def predict(self, windows, horizon):
            if failure:
                raise failure
            return np.full((windows.size, horizon, 4), np.nan)

    with Service(broker, tmp_path, "confluent") as service:
        service.produce([(b"m", reading("m", hour, kwh=1.5 + (hour == 12))) for hour in range(30)])
        (worker := service.worker(Failing())).run(None, until_idle=True)
        assert service.forecasts()[["basis", "last_hour_kwh"]][23:].values.tolist() == [["model_error", 1.5]] * 7
        assert count(worker, "model_failures_total", cause=cause) == count(worker, "model_failures_total") > 0


def test_a_worker_without_progress_says_so_and_then_exits(service):
    def answer_of(worker, status):
        """Wait until /readyz answers with this status, and return its reason."""

        def answered():
            if worker.popen.poll() is not None:
                raise TooSlow(worker.output)
            answer = worker.ask("/readyz")
            return answer.status == status and answer

        return wait_for(answered).text

    def stall(timeout_s):
        worker = service.start("run", kafka__retry_for=f"{5 * timeout_s}s", kafka__timeout=f"{timeout_s}s")
        answer_of(worker, 200)
        with service.broker.frozen():
            return answer_of(worker, 503), worker.finish(1).output

    reason, output = with_the_shortest_timeout(stall)
    assert "Kafka" in reason or "no progress" in reason
    assert "giving up after kafka.retry_for" in output


@only("kafka-python")
def test_surplus_meters_are_refused_and_idle_ones_make_room(service):
    def work(day, *messages):
        service.produce([(meter_id.encode(), reading(meter_id, hour)) for meter_id, hour in messages])
        worker = service.worker(clock=lambda: 2e9 + day * 86400, limits__meters=2, limits__idle_for="30d")
        worker.run(None, until_idle=True)
        return count(worker, "expired_meters_total")

    assert work(0, ("a", 0), ("b", 0)) == work(20, ("c", 0), ("a", 1)) == 0
    assert work(40) == 1
    assert work(41, ("c", 1), ("a", 2)) == 0
    assert service.forecasts()["meter_id"].value_counts().to_dict() == {"a": 3, "b": 1, "c": 1}
    assert [(key, record["reason"]) for key, record in service.read("rejected")] == [("c", "too_many_meters")]


@only("confluent")
def test_a_trained_model_serves_hours_and_days(service, wanted, run):
    run("train", "all.csv", "--model", "lightgbm", "--output", "trees")
    run("replay", "all.csv")
    run("run", "--until-idle", "--model", "trees", "--daily")
    run("forecast", "all.csv", "--model", "trees", "--output", "hours.parquet")
    run("forecast", "all.csv", "--model", "trees", "--daily", "--output", "days.parquet")
    assert_same_forecasts(service.forecasts(), pd.read_parquet("hours.parquet"))
    days = pd.DataFrame(record for _, record in service.read("daily"))
    order = ["meter_id", "day_start", "horizon"]
    wanted = pd.read_parquet("days.parquet").sort_values(order)
    np.testing.assert_allclose(days.sort_values(order)["kwh"], wanted["kwh"], rtol=1e-5)


def test_unusable_messages_are_rejected_and_the_rest_is_served(service, run):
    bad = {
        b"not JSON": "not_json",
        b"\xff\xfe": "not_json",
        b'{"timestamp": "2026-01-05T00:00:00Z", "kwh": 1}': "invalid_field",
        reading("m", 1, timestamp="noon"): "invalid_field",
        reading("m", 1, kwh="1.5"): "invalid_field",
        reading("m", 1, timestamp="1970-01-01T00:00:00Z"): "out_of_range",
        reading("m", 0.5): "misaligned",
        reading("m", 500_000): "future",
    }
    mixed = [value for hour, wrong in enumerate(bad) for value in (reading("m", hour), wrong)]
    service.produce((b"m", value) for value in [*mixed, b'"' * 900_000])
    run("run", "--until-idle")
    assert list(service.forecasts()["last_hour_kwh"]) == [1.5] * len(bad)
    *rejected, huge = sorted((record for _, record in service.read("rejected")), key=lambda record: record["offset"])
    values = [r["value"].encode() if "value" in r else base64.b64decode(r["value_base64"]) for r in rejected]
    assert dict(zip(values, (record["reason"] for record in rejected), strict=True)) == bad
    assert [(r["topic"], r["offset"]) for r in rejected] == [(service.topics["readings"], n) for n in range(1, 16, 2)]
    assert huge["truncated"]


@only("kafka-python")
def test_history_replayed_beside_a_librdkafka_producer_gives_the_right_forecasts(service, wanted, run):
    service.produce([])
    table = pd.read_csv("all.csv")
    producer = Producer({"bootstrap.servers": service.broker.address})

    def send_live(meter_id, value):
        producer.produce(service.topics["readings"], value, meter_id)

    for number in range(20):
        send_live(f"live-{number}", reading(f"live-{number}", 0))
    assert producer.flush(30) == 0
    run("replay", "first.csv")
    for line in table[len(table) // 2 + 30 :].to_json(orient="records", lines=True).splitlines():
        send_live(json.loads(line)["meter_id"], line)
    assert producer.flush(30) == 0
    (worker := service.worker()).run(None, until_idle=True)
    assert_same_forecasts(service.forecasts().query("meter_id >= 'sim'"), wanted)
    assert count(worker, "forwarded_messages_total") == 0


@only("confluent")
def test_replay_at_a_speed_takes_the_scaled_time_and_does_not_wait_for_a_wild_stamp(service, cli):
    cli("simulate", "--meters", 2, "--days", 1, "--output", "day.csv")
    with Path("day.csv").open("a") as file:
        file.write("sim-000001,2099-01-01T00:00:00Z,1,900,,\n")
    began = time.monotonic()
    assert cli("replay", "day.csv", "--speed", 43200, "--config", "settings.yaml").status == 0
    assert time.monotonic() - began > 1.97


def test_lost_input_and_changed_settings_are_refused(service, run):
    place = Partitioner(4).places([b"m"]).item()
    service.produce([(b"m", reading("m", 0))])
    run("run", "--until-idle")
    service.produce([(b"m", reading("m", hour)) for hour in (1, 2, 3)])
    assert "made with timezone UTC" in run("run", "--timezone", "Asia/Tokyo", status=2).err
    service.admin().delete_records({TopicPartition(service.topics["readings"], place): 3})
    assert "2 messages were deleted before they were read" in run("run", status=1).err


def test_a_transactional_feed_whose_markers_expire(service, run):
    topic = service.topics["readings"]
    place = Partitioner(4).places([b"m"]).item()
    service.produce([])
    with KafkaProducer(bootstrap_servers=service.broker.address, transactional_id=service.group) as producer:
        producer.init_transactions()
        for hour, end in enumerate([producer.commit_transaction, producer.abort_transaction]):
            producer.begin_transaction()
            producer.send(topic, reading("m", hour), b"m").get(30)
            end()
    run("run", "--until-idle")
    service.admin().delete_records({TopicPartition(topic, place): 4})
    run("run", "--until-idle")
    assert list(service.forecasts()["target_start"]) == ["2026-01-05T01:00:00Z"]


@only("confluent")
def test_prometheus_scrapes_the_worker(service, wanted, run, tmp_path):
    require(shutil.which("prometheus") and shutil.which("promtool"), "needs Prometheus: `apt install prometheus`")
    worker = service.start("run", "--from", "2026-01-12", online__snarimax=True)
    run("replay", "all.csv")
    wait_for(lambda: worker.metric("readings_total", outcome="accepted") == TOTAL * 4)
    worker.wait_for_a_check()
    assert worker.is_ready()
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
