import random
from collections import defaultdict, deque
from types import SimpleNamespace

import msgspec
import pytest

from metercast.consumers.worker.routing import sources
from metercast.consumers.worker.routing.inbox import EVERYTHING, GRACE_S, SILENCE_S, Inbox
from metercast.consumers.worker.routing.mail import PIECE_FRAMING_BYTES, Bundle, Erasure, Letters, Mark, Marks, fitted
from metercast.stream.state.detour import Detour

SOURCES = 3
SIZE = 10  # of each message
ANY_SIZE = 1 << 30
NOW = 2_000_000_000.0


def bundle(source, rows, sent_at=NOW):
    """Each row has a message's offset, Kafka timestamp, meter and the start of its reading."""
    offsets, timestamps, meter_ids, starts = zip(*rows, strict=True)
    values = [bytes(SIZE)] * len(rows)
    return Bundle.of(Letters([None] * len(rows), values, offsets, timestamps, meter_ids, starts), source, sent_at, NOW)


def reading(log, stored=None, inbox=None):
    """Return an inbox that has read the log, from where it or the stored status had stopped."""
    inbox = inbox or Inbox(stored or Detour(), SOURCES, NOW)
    for offset in range(inbox.position, len(log)):
        inbox.add(offset, log[offset], NOW)
    inbox.position = len(log)
    return inbox


def due(inbox, limit=100, now=NOW):
    delivery = inbox.take(inbox.due_until(now, trusts_timestamps=True), limit, ANY_SIZE)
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
    on_their_way = defaultdict(deque)  # The sources' records are mingled, even the pieces of a bundle.
    for _ in range(600):
        source = rng.randrange(SOURCES)
        records = on_their_way[source]
        if not records and unsent[source]:
            count = rng.randint(1, 40)
            rows, unsent[source] = unsent[source][:count], unsent[source][count:]
            records += [
                *fitted(bundle(source, rows), PIECE_FRAMING_BYTES + 300),
                Marks({source: Mark(rows[-1][1] - 1)}),
            ]
        log.append(records.popleft() if records else Marks({source: Mark(emptied_at=NOW + GRACE_S)}))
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
    assert inbox.take(EVERYTHING, 100, ANY_SIZE).letters.starts == [2, 1, 2, 3, 1]


@pytest.mark.parametrize(("most_bytes", "starts"), [(1, [1]), (3 * SIZE, [1, 2, 3]), (ANY_SIZE, [1, 2, 3, 4, 5])])
def test_large_messages_are_served_a_few_at_a_time_even_with_one_timestamp(most_bytes, starts):
    first = [(0, 10, "m", 1), (1, 20, "m", 3), (2, 20, "m", 4)]
    inbox = reading([bundle(0, first), bundle(1, [(0, 15, "m", 2), (1, 20, "m", 5)])])
    assert inbox.take(EVERYTHING, 100, most_bytes).letters.starts == starts


def test_a_message_waits_for_every_source_but_not_for_ever():
    emptied = Mark(emptied_at=NOW + GRACE_S)
    inbox = reading([bundle(0, [(0, 10, "m", 1)]), Marks({0: emptied, 1: emptied, 2: Mark(emptied_at=NOW)})])
    assert due(inbox, now=NOW + SILENCE_S) == []
    assert due(inbox, now=NOW + SILENCE_S + GRACE_S) == [("m", 1)]


def test_a_timestamp_far_ahead_holds_up_nothing_behind_it():
    rows = [(0, 10, "m", 1), (1, 2**60, "wild", 1), (2, 20, "m", 2), (3, 30, "m", 3)]
    inbox = reading([bundle(0, rows), Marks(dict.fromkeys(range(SOURCES), Mark(passed_ms=20)))])
    assert due(inbox) == [("m", 1), ("wild", 1), ("m", 2)]


def test_a_timestamp_far_ahead_keeps_its_place_among_a_meters_messages_from_several_sources():
    inbox = reading([bundle(0, [(0, 10, "m", 1), (1, 2**60, "m", 3), (2, 20, "m", 4)]), bundle(1, [(0, 15, "m", 2)])])
    assert inbox.take(EVERYTHING, 100, ANY_SIZE).letters.starts == [1, 2, 3, 4]


@pytest.mark.parametrize(("timestamps", "passed_ms"), [([10, 20], 19), ([20, 20], 20)])
def test_a_paused_source_leaves_its_last_millisecond_open_unless_it_has_no_other(timestamps, passed_ms, monkeypatch):
    monkeypatch.setattr(sources, "MOST_AHEAD", 2)
    inbox = reading([bundle(0, [(offset, timestamp, "m", offset) for offset, timestamp in enumerate(timestamps)])])
    paused = []
    paced = sources.Sources(None, SimpleNamespace(pause=paused.append), "readings")
    paced.pace({0: inbox})
    assert (paused, paced.new_marks([], 0, now=0)) == ([0], {0: Mark(passed_ms)})


def test_an_erasure_follows_the_messages_before_it_and_is_done_once():
    log = [bundle(0, [(0, 10, "m", 1)]), Erasure(["m"], "id"), bundle(0, [(1, 20, "m", 2)])]
    inbox = reading(log)
    assert inbox.take_erasures(purge_before=7) is None
    inbox.take(10, 100, ANY_SIZE)
    inbox = reading(log, stored=inbox.status())
    assert inbox.take_erasures(purge_before=7) == ["m"]
    assert reading(log, stored=inbox.status()).take_erasures(purge_before=8) is None
