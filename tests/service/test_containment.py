"""No message and no meter stops a worker, or keeps it from its group for long."""

import os

import pytest

from metercast.stream.errors import InputError
from tests.support.feeds import T0
from tests.support.producers import ELSEWHERE, settle_default_homes
from tests.support.service import only, reading

METER_IDS = [*"abcdefgh", "poison"]


@only("confluent")
def test_a_meter_on_which_the_engine_fails_is_rejected_or_left_unswept_while_the_rest_is_served(service, caplog):
    worker = service.worker(clock=lambda: T0 + 4.9 * 3600)
    step = worker.engine.step
    sweep = worker.engine.sweep

    def fail_after_the_step(batches):
        batches = list(batches)
        done = step(batches)
        if any("poison" in readings.meter_ids for _, readings in batches):
            raise IndexError("out of bounds")
        return done

    def fail_after_the_sweep(store, due, now):
        done = sweep(store, due, now)
        if "c" in [store.ids[row] for row in due.rows]:
            raise IndexError("out of bounds")
        return done

    worker.engine.step = fail_after_the_step
    worker.engine.sweep = fail_after_the_sweep
    service.produce((meter_id.encode(), reading(meter_id, hour)) for hour in range(2) for meter_id in METER_IDS)
    worker.run(None, until_idle=True)
    horizons = service.forecasts().groupby("meter_id")["horizon"].agg(list).to_dict()
    assert horizons == {meter_id: [1, 1, 4] for meter_id in "abdefgh"} | {"c": [1, 1]}
    assert [(key, record["reason"]) for key, record in service.read("rejected")] == [("poison", "engine_error")] * 2
    assert caplog.text.count("not swept") == 1


def test_a_rejected_topic_that_takes_only_small_messages_gets_every_rejection(service):
    client = service.connect()
    client.create_topic(service.topics["rejected"], 1, {"max.message.bytes": "5000"})
    junk = [(os.urandom(100_000), os.urandom(100_000)), *((b"m", os.urandom(100)) for _ in range(300))]
    service.produce([*((key, value, 0) for key, value in junk), (b"m", reading("m", 0))])
    service.worker().run(None, until_idle=True)
    rejected = [(record["offset"], "truncated" in record) for _, record in service.read("rejected")]
    assert rejected == [(offset, offset == 0) for offset in range(len(junk))]
    assert len(service.forecasts()) == 1

    client.create_topic(f"{service.group}.tiny", 1, {"max.message.bytes": "200"})
    with pytest.raises(InputError, match=r"tiny has max\.message\.bytes=200"):
        service.worker(topics__rejected=f"{service.group}.tiny").run(None, until_idle=True)


@only("confluent")
def test_a_backlog_of_large_messages_is_scouted_and_served_in_parts(service, monkeypatch):
    monkeypatch.setattr("metercast.consumers.worker.routing.scouting.SLICE_BYTES", 50_000)
    monkeypatch.setattr("metercast.consumers.worker.routing.router.MOST_SERVED_BYTES", 50_000)
    days = [b"[%s]" % b",".join(reading("m", 24 * day + hour) for hour in range(24)) for day in range(60)]
    service.produce((None, day, ELSEWHERE) for day in days)
    settle_default_homes(service)
    worker = service.worker()
    served = []
    committed = worker.observer.committed
    worker.observer.committed = lambda work: (served.append(work.messages), committed(work))
    worker.run(None, until_idle=True)
    assert sum(served) == len(days)
    assert max(served) == 50_000 // len(days[0])
    assert len(service.forecasts()) == len(days)
