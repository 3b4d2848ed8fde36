"""`state erase` on the real broker."""

import logging
from contextlib import closing

import pytest

from metercast.consumers.worker.routing.mail import Erasure, addressed
from metercast.stream.state.records import Record, decode
from tests.support.forecasts import assert_same_forecasts
from tests.support.service import METERS, count, only, reading
from tests.support.waiting import wait_for

ERASED = "sim-000002"


def ids_in_live_records(service):
    """Return the meters that are named in the state's records which compaction would keep."""
    client = service.connect()
    topic = f"{service.group}.state"
    live = {}
    for partition, messages in client.read(topic, client.offsets(topic, range(4))):
        live |= {(partition, key): value for key, value in zip(messages.keys, messages.values, strict=True)}
    return {meter_id for value in live.values() if value for meter_id in decode(value, Record).content.ids} - {""}


@pytest.mark.parametrize(
    ("service", "workers"), [("kafka-python", "running"), ("confluent", "stopped")], indirect=["service"]
)
def test_an_erased_meter_is_gone_and_starts_afresh_while_the_others_go_on(service, wanted, run, caplog, workers):
    run("replay", "first.csv")
    if workers == "running":
        worker = service.in_background(service.worker())
        wait_for(lambda: count(worker, "meters") == METERS and count(worker, "lag_messages") == 0)
    else:
        run("run", "--until-idle")
    caplog.clear()
    caplog.set_level(logging.INFO)
    assert "no meter 'typo'; nothing was erased" in run("state", "erase", "sim-000003", "typo", status=2).err
    assert "1 meters erased" in run("state", "erase", ERASED).out
    assert ids_in_live_records(service) == set(wanted["meter_id"]) - {ERASED}
    assert "serving" not in caplog.text  # A worker says that after each rebalance.

    run("replay", "second.csv")
    if workers == "running":
        wait_for(lambda: len(service.read("forecasts")) >= len(wanted))
    else:
        run("run", "--until-idle")
    forecasts = service.forecasts()
    assert_same_forecasts(*(table.query("meter_id != @ERASED") for table in (forecasts, wanted)))
    assert (forecasts.query("meter_id == @ERASED")["basis"] == "short_history").sum() == 2 * 23
    assert ERASED in ids_in_live_records(service)


@only("confluent")
def test_an_export_leaves_out_a_meter_whose_erasure_was_asked_for(service, run):
    service.produce([(b"m", reading("m", 0)), (b"n", reading("n", 0))])
    run("run", "--until-idle")
    request = [(home, Erasure(["m"], "request")) for home in range(4)]
    with closing(service.connect().producer()) as producer:
        producer.send([addressed(f"{service.group}.detour", request)])
    assert run("state", "export", "--output", "state.zip").out.startswith("1 meters")
