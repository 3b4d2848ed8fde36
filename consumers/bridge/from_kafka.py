"""The bridge from another Kafka topic: readings and source offsets commit in one transaction."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing

from metercast.consumers.bridge.merging import Merger
from metercast.consumers.bridge.translation import Outlet, Translated, Translator
from metercast.consumers.offsets import check_available, is_replaced, read_some
from metercast.consumers.topics import TopicWatch
from metercast.consumers.worker.restore import settled_commit
from metercast.stream.transport.interface import Client, Commit, Topic, Unreachable
from metercast.stream.transport.settings import KafkaSettings

POLL_S = 0.1
SMALLEST_BUFFER = 200  # messages for each partition
BUFFER_BYTES = 16 << 20  # of source messages, shared among the partitions
_NOTE_PREFIX = "topic "


class MissingSource(Unreachable):
    """The source topic does not exist. A bridge that has been running waits for it to be made again."""


def bridge_kafka(
    client: Client, kafka: KafkaSettings, topic: str, translator: Translator, outlet: Outlet
) -> Iterator[Sequence[Translated] | None]:
    """Run the bridge, and yield after each round.

    A round yields the messages that it passed on. If there were none, it yields an empty sequence once all is read,
    and None while there is more to read or the bridge is not in its group.
    """
    if not client.partition_count(topic):
        raise MissingSource(f"bridge.topic: there is no topic {topic}")
    watch = TopicWatch(client, [topic], outlet.topics)
    # The subscription only holds the partitions. They are read by spans, so that none runs ahead of the others.
    with (
        closing(client.subscribe(topic, 1)) as subscription,
        closing(client.transactions(outlet.batch_bytes)) as transactions,
        watch.blamed_first(),
    ):
        source = _Source(client, kafka, topic, watch[topic], translator)
        is_idle = True
        while True:
            poll = subscription.poll(POLL_S if is_idle else 0)
            watch.check()
            if poll.assignment is not None:
                source.assign(poll.assignment)
            if poll.membership is None:
                yield None
                continue
            has_read = source.refill()
            due = source.take_due()
            is_idle = not has_read and not due
            if not is_idle:
                watch.check()
                transactions.commit(outlet.batches(due), topic, source.offsets_to_commit(), poll.membership)
            yield due if due or is_idle else None


class _Source:
    """The partitions of the source topic that this bridge holds, and how far each has been read."""

    def __init__(
        self, client: Client, kafka: KafkaSettings, topic: str, described: Topic, translator: Translator
    ) -> None:
        self._client = client
        self._kafka = kafka
        self._topic = topic
        self._described = described
        self._translator = translator
        self._merger = Merger([])
        self._positions: dict[int, int] = {}  # the next offset to read, by partition
        self._unfinished: list[int] = []  # the partitions that had more to read after the last refill

    def assign(self, partitions: Collection[int]) -> None:
        """Forget what is waiting, and go on from the group's offsets on these partitions."""
        self._merger = Merger(partitions)
        self._positions = {}
        for partition, available in self._client.offsets(self._topic, partitions).items():
            commit = settled_commit(self._client, self._kafka, self._topic, partition)
            if commit is None or is_replaced(self._label(partition), self._described, available, *_stored_in(commit)):
                self._positions[partition] = available.start
            else:
                self._positions[partition] = commit.offset

    def refill(self) -> bool:
        """Read more of each partition that has few messages waiting. Return whether there was any more."""
        available = self._client.offsets(self._topic, self._positions)
        byte_share = BUFFER_BYTES // max(len(available), 1)
        spans = self._spans_to_read(available, byte_share)
        for partition, (keys, values, offsets, _) in read_some(self._client, self._topic, spans, byte_share):
            for key, value, offset in zip(keys, values, offsets, strict=True):
                translated = self._translator.translate(self._topic, partition, offset, key, value)
                self._merger.add(partition, offset, translated, size=len(key or b"") + len(value or b""))
        self._positions |= {partition: span.stop for partition, span in spans.items()}
        self._unfinished = [
            partition for partition, span in available.items() if self._positions[partition] < span.stop
        ]
        return bool(spans)

    def take_due(self) -> list[Translated]:
        return self._merger.take_due(self._unfinished)

    def offsets_to_commit(self) -> dict[int, Commit]:
        """Return the offset of each partition's first message that has not been passed on, and the topic's id."""
        offsets = self._positions | self._merger.first_waiting_offsets()
        return {partition: Commit(offset, _NOTE_PREFIX + self._described.id) for partition, offset in offsets.items()}

    def _spans_to_read(self, available: Mapping[int, range], byte_share: int) -> dict[int, range]:
        share = max(self._kafka.max_messages // max(len(available), 1), SMALLEST_BUFFER)
        spans = {}
        for partition, span in available.items():
            start = self._positions[partition]
            check_available(self._label(partition), start, span)
            if start < span.stop and self._merger.holds_less(partition, share / 2, byte_share / 2):
                spans[partition] = range(start, min(start + share, span.stop))
        return spans

    def _label(self, partition: int) -> str:
        return f"{self._topic}, partition {partition}"


def _stored_in(commit: Commit) -> tuple[str, int]:
    """Return the id of the topic that an offset was committed for, which may be empty, and that offset."""
    _, _, topic_id = commit.note.partition(_NOTE_PREFIX)
    return topic_id, commit.offset
