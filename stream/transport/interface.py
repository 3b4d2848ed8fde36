"""What metercast needs from a Kafka client. Consumers see only committed messages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from metercast.stream.errors import ServiceError

# Past either, a producer waits for the broker. Neither client would hold back by itself in time.
UNSENT_MESSAGES = 50_000
UNSENT_BYTES = 32 << 20


class TransportError(ServiceError):
    """A request failed. The state of what made it is then unknown, so that must be closed and never reused."""


class Fenced(TransportError):
    """The group has moved on, so the transaction was aborted. Only the producer has to be replaced."""


class Messages(NamedTuple):
    """Of one partition, in order."""

    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    offsets: Sequence[int]

    def take(self, indices: Sequence[int]) -> "Messages":
        return Messages._make([column[index] for index in indices] for column in self)


NO_MESSAGES = Messages((), (), ())


class Outgoing(NamedTuple):
    topic: str
    partitions: Sequence[int]
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]


class Commit(NamedTuple):
    offset: int
    note: str = ""


class Poll(NamedTuple):
    messages: Mapping[int, Messages]  # by partition; none unless there is a membership and no new assignment
    membership: object | None  # proof of owning the partitions, for the commit; None while the group rebalances
    assignment: frozenset[int] | None  # if it was renewed; all its partitions are paused until `resume`
    oldest_at: float = 0  # Kafka's own stamp on the message that has waited longest, in seconds


class Subscription(Protocol):
    """One member of a consumer group, on one topic."""

    def poll(self, timeout_s: float) -> Poll: ...
    def resume(self, partition: int, offset: int) -> None: ...
    def position(self, partition: int) -> int:
        """Past the last message polled, and any transaction markers after it."""

    def close(self) -> None: ...


class Producer(Protocol):
    def send(self, batches: Iterable[Outgoing]) -> None:
        """Returns once the broker has accepted every message."""

    def close(self) -> None: ...


class Transactions(Protocol):
    def commit(
        self, batches: Iterable[Outgoing], topic: str, offsets: Mapping[int, Commit], membership: object
    ) -> None:
        """Publish the messages and advance the group's offsets on `topic`: all or nothing.

        `offsets` is read once the batches are through. After any error, this object must be closed.
        """

    def close(self) -> None: ...


class Client(Protocol):
    """For one thread."""

    def partition_count(self, topic: str) -> int:
        """Zero if the topic is missing."""

    def create_topic(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        """It is no error if the topic is there."""

    def offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, range]:
        """What each partition holds, open transactions included."""

    def committed(self, topic: str, partition: int, timeout_s: float) -> Commit | None:
        """The group's offset, once no open transaction holds it. Raises TimeoutError if that takes too long."""

    def member_count(self) -> int:
        """Of the group."""

    def read(self, topic: str, spans: Mapping[int, range]) -> Iterator[tuple[int, Messages]]:
        """The committed messages of each partition's span, in batches."""

    def subscribe(self, topic: str, max_messages: int) -> Subscription: ...
    def producer(self) -> Producer: ...
    def transactions(self) -> Transactions: ...
    def close(self) -> None: ...


def loads(batches: Iterable[Outgoing]) -> Iterator[list[Outgoing]]:
    """The messages in portions that a producer may hold unsent."""
    load: list[Outgoing] = []
    count = size = 0
    for topic, *columns in batches:
        for first in range(0, len(columns[0]), UNSENT_MESSAGES):
            load.append(Outgoing(topic, *(column[first : first + UNSENT_MESSAGES] for column in columns)))  # type: ignore[arg-type]
            count = count + len(load[-1].keys)
            size = size + sum(map(len, filter(None, load[-1].values)))
            if count >= UNSENT_MESSAGES or size >= UNSENT_BYTES:
                yield load
                load = []
                count = 0
                size = 0
    yield load
