import random
from collections import defaultdict

import msgspec
import pytest

from metercast.consumers.worker.routing.inbox import EVERYTHING, GRACE_S, SILENCE_S, Inbox
from metercast.consumers.worker.routing.mail import Erasure, Letters, Mark, Marks, bundled
from metercast.stream.state.detour import Detour

SOURCES = 3
NOW = 2_000_000_000.0


def bundle(source, rows, sent_at=NOW):
    """Each row has a message's offset, Kafka timestamp, meter and the start of its reading."""
    offsets, timestamps, meter_ids, starts = zip(*rows, strict=True)
    nothing = [None] * len(rows)
    (packed,) = bundled(Letters(nothing, nothing, offsets, timestamps, meter_ids, starts), source, sent_at, NOW)
    return packed


def reading(log, stored=None, inbox=None):
    """Return an inbox that has read the log, from where it or the stored status had stopped."""
    inbox = inbox or Inbox(stored or Detour(), SOURCES, NOW)
    for offset in range(inbox.position, len(log)):
        inbox.add(offset, log[offset], NOW)
    inbox.position = len(log)
    return inbox


def due(inbox, limit=100, now=NOW):
    delivery = inbox.take(inbox.due_until(now, trusts_timestamps=True), limit)
    return list(zip(delivery.letters.meter_ids, delivery.letters.starts, strict=True)) if delivery else []


@pytest.mark.parametrize("seed", range(20))
def test_each_meter_is_served_once_and_in_order_whatever_the_sources_pace_and_the_restarts(seed):
    rng = random.Random(seed)
    unsent = defaultdict(list)
    for number in range(600):
        source = unsent[rng.choices(range(SOURCES), [1, 3, 9])[0]]
        source.append((len(source), 1000 + number // 20, rng.choice("abc"), number))
    log = []
    inbox = reading(log)
    served = []
    for _ in range(400):
        source = rng.randrange(SOURCES)
        count = rng.randint(1, 40)
        rows, unsent[source] = unsent[source][:count], unsent[source][count:]
        if rows:
            log += [bundle(source, rows), Marks({source: Mark(passed_ms=rows[-1][1] - 1)})]
        else:
            log.append(Marks({source: Mark(emptied_at=NOW + GRACE_S)}))
        if rng.random() < 0.2:
            inbox = reading(log, stored=msgspec.msgpack.decode(msgspec.msgpack.encode(inbox.status()), type=Detour))
        served += due(reading(log, inbox=inbox), limit=rng.randint(1, 50))
    assert sorted(start for _, start in served) == list(range(600))
    for meter_id in "abc":
        starts = [start for its_meter, start in served if its_meter == meter_id]
        assert starts == sorted(starts)
    assert (inbox.status().next_offset, inbox.status().cursors, inbox.waiting_bytes) == (len(log), {}, 0)


def test_one_source_keeps_its_order_and_several_are_sorted_by_reading_only_within_a_burst():
    first = [(0, 10, "kept", 2), (1, 10, "kept", 1), (2, 11, "split", 3), (3, 3_600_000, "split", 1)]
    inbox = reading([bundle(0, first), bundle(1, [(0, 900, "split", 2)])])
    assert inbox.take(EVERYTHING, 100).letters.starts == [2, 1, 2, 3, 1]


def test_a_message_waits_for_every_source_but_not_for_ever():
    emptied = Mark(emptied_at=NOW + GRACE_S)
    inbox = reading([bundle(0, [(0, 10, "m", 1)]), Marks({0: emptied, 1: emptied, 2: Mark(emptied_at=NOW)})])
    assert due(inbox, now=NOW + SILENCE_S) == []
    assert due(inbox, now=NOW + SILENCE_S + GRACE_S) == [("m", 1)]


def test_a_timestamp_far_ahead_holds_up_nothing_behind_it():
    rows = [(0, 10, "m", 1), (1, 2**60, "wild", 1), (2, 20, "m", 2), (3, 30, "m", 3)]
    inbox = reading([bundle(0, rows), Marks(dict.fromkeys(range(SOURCES), Mark(passed_ms=20)))])
    assert due(inbox) == [("m", 1), ("wild", 1), ("m", 2)]


def test_an_erasure_follows_the_messages_before_it_and_is_done_once():
    log = [bundle(0, [(0, 10, "m", 1)]), Erasure(["m"], "id"), bundle(0, [(1, 20, "m", 2)])]
    inbox = reading(log)
    assert inbox.take_erasures(purge_before=7) is None
    inbox.take(10, 100)
    inbox = reading(log, stored=inbox.status())
    assert inbox.take_erasures(purge_before=7) == ["m"]
    assert reading(log, stored=inbox.status()).take_erasures(purge_before=8) is None
