"""The ways in which a Kafka client can lose or double data, each on the real broker and for both clients."""

import time
from contextlib import closing, suppress
from unittest.mock import ANY

import confluent_kafka
import pytest
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition

from metercast.consumers.offsets import read_some
from metercast.stream.errors import InputError
from metercast.stream.transport import portions
from metercast.stream.transport.clients import ensure_topic
from metercast.stream.transport.interface import Commit, Fenced, Outgoing, TransportError
from tests.support.service import CLIENTS, Service
from tests.support.waiting import HANG_S, TooSlow, wait_for, with_the_shortest_timeout


@pytest.fixture
def topic(service):
    ensure_topic(service.connect(), service.topics["readings"], 2)
    return service.topics["readings"]


def batch(topic, *values, partition=0):
    return Outgoing(topic, [partition] * len(values), [b"k"] * len(values), values)


def join(service, client, topic):
    subscription = service.enter_context(closing(client.subscribe(topic, 1000)))
    return subscription, wait_for(lambda: (poll := subscription.poll(0.05)).assignment is not None and poll)


def stored(client, topic):
    batches = client.read(topic, client.offsets(topic, [0]))
    return [value for _, messages in batches for value in messages.values]


def committed(client, topic):
    return client.committed(topic, 0, HANG_S)


def test_a_commit_stores_messages_and_offsets_together(service, topic):
    client = service.connect()
    subscription, poll = join(service, client, topic)
    assert (poll.assignment, committed(client, topic), client.member_count()) == ({0, 1}, None, 1)
    with closing(client.transactions()) as transactions:
        transactions.commit([batch(topic, b"a", None)], topic, {0: Commit(7, "note")}, poll.membership)
    assert (stored(client, topic), committed(client, topic)) == ([b"a", None], Commit(7, "note"))

    assert {committed(service.connect(kafka__client=name), topic) for name in CLIENTS} == {Commit(7, "note")}

    # Nothing comes before `resume`, and then it comes from that offset, whatever the group's is.
    assert not any(subscription.poll(0.1).messages for _ in range(5))
    subscription.resume(0, 1)
    assert wait_for(lambda: subscription.poll(0.1).messages) == {0: ([b"k"], [None], [1], [ANY])}
    wait_for(lambda: subscription.poll(0.1) and subscription.position(0) == 3)  # past the marker


def wait_for_the_abort(service, client, topic):
    """Wait until no transaction is open on partition 0: a read-committed consumer then sees its real end."""
    place = TopicPartition(topic, 0)
    with closing(KafkaConsumer(bootstrap_servers=service.broker.address, isolation_level="read_committed")) as consumer:
        wait_for(lambda: consumer.end_offsets([place])[place] == client.offsets(topic, [0])[0].stop)


@pytest.mark.parametrize("fault", ["the transaction times out", "a batch is refused"])
def test_a_transaction_that_lost_a_batch_commits_nothing(service, topic, fault, monkeypatch):
    monkeypatch.setattr(portions, "UNSENT_MESSAGES", 10)  # so many are sent without waiting for more
    judge = service.connect()
    small = f"{topic}.small"
    ensure_topic(judge, small, 1, {"max.message.bytes": "200"})
    _, poll = join(service, judge, topic)

    def lose_the_second_batch(timeout_s):
        first_batch_ends = []

        def batches():
            yield batch(topic, *[b"early"] * 10)
            first_batch_ends.append(judge.offsets(topic, [0])[0].stop)
            if fault == "the transaction times out":
                wait_for_the_abort(service, judge, topic)
                yield batch(small, b"late")
            else:
                yield batch(small, bytes(range(256)))

        client = service.connect(kafka__transaction_timeout=f"{timeout_s}s")
        with closing(client.transactions()) as transactions, pytest.raises(TransportError) as raised:
            transactions.commit(batches(), topic, {0: Commit(7)}, poll.membership)
        if not first_batch_ends:
            raise TooSlow(raised.value)
        assert "while publishing" in str(raised.value)  # the loss is noticed before any offset is sent
        return first_batch_ends[0]

    assert with_the_shortest_timeout(lose_the_second_batch) >= 10
    assert (stored(judge, topic), stored(judge, small), committed(judge, topic)) == ([], [], None)


def impatient(service, timeout_s):
    """Connect a client whose requests, unsent messages and transactions all expire after about so long."""
    timeout_ms = timeout_s * 1000
    if service.settings().kafka.client == "confluent":
        expiry = f"message.timeout.ms: {timeout_ms}"
    else:
        expiry = f"delivery_timeout_ms: {timeout_ms + 500}, request_timeout_ms: {timeout_ms // 2}"
    timeouts = {"kafka__transaction_timeout": f"{timeout_s}s", "kafka__timeout": f"{timeout_s}s"}
    return service.connect(**timeouts, kafka__options=f"{{{expiry}}}")


@pytest.mark.parametrize("values", [(b"a",), ()], ids=["sending", "committing offsets"])
def test_a_broker_that_stops_answering_ends_the_commit_with_an_error(service, topic, values):
    judge = service.connect()
    _, poll = join(service, judge, topic)

    def commit_once(timeout_s):
        try:
            transactions = service.enter_context(closing(impatient(service, timeout_s).transactions()))
            transactions.commit([batch(topic, b"first")], topic, {0: Commit(1)}, poll.membership)
        except TransportError as error:
            raise TooSlow(error) from None
        return transactions

    transactions = with_the_shortest_timeout(commit_once)
    before = stored(judge, topic)
    assert set(before) == {b"first"}  # an attempt that was too slow may have committed all the same
    with service.broker.frozen(), pytest.raises(TransportError):
        transactions.commit([batch(topic, *values)], topic, {0: Commit(2)}, poll.membership)
    transactions.close()
    assert (stored(judge, topic), committed(judge, topic).offset) == (before, 1)


def test_a_member_that_missed_its_poll_is_fenced_and_its_offsets_never_commit(service, topic):
    client = service.connect(kafka__poll_timeout="6s", kafka__session_timeout="6s")
    subscription, old = join(service, client, topic)
    wait_for(lambda: client.member_count() == 0)
    with closing(client.transactions()) as transactions, pytest.raises(Fenced):
        transactions.commit([batch(topic, b"zombie")], topic, {0: Commit(7)}, old.membership)

    def rejoined():
        nonlocal subscription
        try:
            poll = subscription.poll(0.01)
        except TransportError:
            subscription.close()
            subscription, poll = join(service, client, topic)
            return poll
        assert poll.membership is None or poll.assignment is not None  # never a generation that passes unfenced
        time.sleep(0.2)  # work between short polls must not keep it from joining
        return poll.assignment and poll

    def heir_has_committed():
        """On a busy machine the heir can miss its own poll, and must then join once more."""
        with closing(client.transactions()) as transactions, suppress(Fenced):
            membership = wait_for(rejoined).membership
            transactions.commit([batch(topic, b"heir")], topic, {1: Commit(3)}, membership)
            return True
        return False

    wait_for(heir_has_committed)
    assert stored(client, topic) == [b"heir"]
    assert (committed(client, topic), client.committed(topic, 1, HANG_S)) == (None, Commit(3))


def test_a_partition_that_comes_back_is_paused_and_starts_where_it_is_told(service, topic):
    client = service.connect()
    with closing(client.producer()) as producer:
        producer.send([batch(topic, b"a", b"b", partition=partition) for partition in (0, 1)])
    first, _ = join(service, client, topic)
    first.resume(0, 0)
    first.resume(1, 0)
    wait_for(lambda: first.poll(0.1) and first.position(0) == first.position(1) == 2)
    second = service.enter_context(closing(service.connect().subscribe(topic, 1000)))
    (kept,) = wait_for(lambda: second.poll(0.05) and first.poll(0.05).assignment)
    assert not any(first.poll(0.1).messages for _ in range(5))
    first.resume(kept, 1)
    assert wait_for(lambda: first.poll(0.1).messages)[kept].values == [b"b"]


def test_the_groups_offset_waits_for_an_open_transaction_and_is_not_stale_afterwards(service, topic):
    client = service.connect()
    options = {"transactional_id": service.group, "transaction_timeout_ms": HANG_S * 1000}
    with KafkaProducer(bootstrap_servers=service.broker.address, **options) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, b"open", partition=0).get(HANG_S)
        producer.send_offsets_to_transaction({TopicPartition(topic, 0): OffsetAndMetadata(5)}, service.group)
        with pytest.raises(TimeoutError):
            client.committed(topic, 0, 1)
        assert client.offsets(topic, [0]) == {0: range(1)}
        assert client.offsets(topic, [0], readable=True) == {0: range(0)}
        producer.commit_transaction()
    assert (committed(client, topic).offset, stored(client, topic)) == (5, [b"open"])


def test_lost_input_is_an_error_and_never_a_jump(service, topic):
    client = service.connect()
    with closing(client.producer()) as producer:
        producer.send([batch(topic, b"a", b"b", b"c")])
    service.admin().delete_records({TopicPartition(topic, 0): 2})
    subscription, _ = join(service, client, topic)
    subscription.resume(0, 0)
    with pytest.raises(TransportError):
        wait_for(lambda: subscription.poll(0.1).messages)


def test_a_paused_partition_keeps_its_position_while_the_others_are_read(service, topic):
    client = service.connect()
    subscription, _ = join(service, client, topic)
    subscription.resume(0, 0)
    subscription.resume(1, 0)
    subscription.pause(0)
    with closing(client.producer()) as producer:
        producer.send([batch(topic, b"a", partition=partition) for partition in (0, 1)])
    assert list(wait_for(lambda: subscription.poll(0.1).messages)) == [1]
    subscription.resume(0, subscription.position(0))
    assert wait_for(lambda: subscription.poll(0.1).messages)[0].values == [b"a"]


def test_a_header_whose_name_is_not_text_is_read_past(service, topic):
    with confluent_kafka.Producer({"bootstrap.servers": service.broker.address}) as producer:
        producer.produce(topic, b"a", b"k", 0, headers=[(b"\xff\xfe", b"1")])
        producer.produce(topic, b"b", b"k", 0)
    assert stored(service.connect(), topic) == [b"a", b"b"]


def test_timestamps_are_sent_and_read_and_default_to_the_time_of_sending(service, topic):
    client = service.connect()
    began_ms = int(time.time() * 1000)
    with closing(client.producer()) as producer:
        producer.send([batch(topic, b"a", b"b")._replace(timestamps=[began_ms - 5000, -1]), batch(topic, b"c")])
    stamps = [stamp for _, messages in client.read(topic, {0: range(3)}) for stamp in messages.timestamps]
    assert stamps[0] == began_ms - 5000
    assert began_ms <= stamps[1] <= stamps[2] <= time.time() * 1000 + 1


def test_a_read_of_large_messages_ends_early_and_the_next_goes_on(service, topic):
    client = service.connect()
    with closing(client.producer()) as producer:
        producer.send([batch(topic, *[bytes(99)] * 1500), batch(topic, b"a", partition=1)])
    for start, stop, second in [(0, 700, [0]), (700, 1400, []), (1400, 1500, [])]:
        spans = {0: range(start, 1500), 1: range(len(second))}
        offsets = {0: [], 1: []}
        for partition, messages in read_some(client, topic, spans, span_bytes=70_000):
            offsets[partition] += messages.offsets
        assert (offsets, spans[0]) == ({0: list(range(start, stop)), 1: second}, range(start, stop))


def test_every_codec_is_read(service, topic):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        service.produce([(b"k", codec.encode() * 100, 0)], compression_type=codec)
    assert stored(service.connect(), topic) == [codec.encode() * 100 for codec in codecs]


def test_a_producer_waits_for_the_broker_before_it_takes_more(service, topic, monkeypatch):
    monkeypatch.setattr(portions, "UNSENT_MESSAGES", 100)
    client = service.connect()
    arrived = []

    def batches():
        for _ in range(3):
            arrived.append(len(client.offsets(topic, [0])[0]))
            yield batch(topic, *[b"a"] * 100)

    with closing(client.producer()) as producer:
        producer.send(batches())
    assert arrived == [0, 100, 200]


def test_options_pass_through_unless_they_are_unknown_or_would_break_the_guarantee(service, topic):
    def named(name):
        return name if "confluent" in service.settings().kafka.client else name.replace(".", "_")

    client = service.connect(kafka__options=f"{{{named('client.id')}: passed-through}}")
    join(service, client, topic)
    assert (
        service.admin().describe_groups([service.group])[service.group]["members"][0]["client_id"] == "passed-through"
    )
    for name, message in (("isolation.level", "sets isolation.level itself"), ("no.such", "no.such")):
        with pytest.raises(InputError, match=named(message)):
            service.connect(kafka__options=f"{{{named(name)}: 1}}")


def test_kafka_python_is_assigned_once_and_shows_no_membership_before_its_listener_knows(broker, tmp_path):
    with Service(broker, tmp_path, "kafka-python") as service:
        client = service.connect()
        ensure_topic(client, service.topics["readings"], 1)
        subscription = client.subscribe(service.topics["readings"], 1)
        seen_early = []
        on_assigned = subscription.on_partitions_assigned

        def look_first(assigned):
            seen_early.append(subscription._membership())
            on_assigned(assigned)

        subscription.on_partitions_assigned = look_first
        wait_for(lambda: subscription.poll(0.1).assignment)
        subscription.close()
    assert seen_early == [None]
