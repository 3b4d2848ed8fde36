"""What the worker and `replay` need from a Kafka client. Consumers see only committed messages."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from stream.errors import ServiceError


class TransportError(ServiceError):
    """A request failed. The client's state is then unknown, so it must be closed and never reused."""


class Message(Protocol):
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def offset(self) -> int: ...


class Outgoing(NamedTuple):
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None


class Poll(NamedTuple):
    messages: Mapping[int, Sequence[Message]]  # by partition
    membership: object | None  # proof of owning the partitions, for the commit; None while the group rebalances
    assignment: frozenset[int] | None  # if it was renewed; those partitions are paused until `resume`


class Subscription(Protocol):
    """One member of a consumer group, on one topic."""

    def poll(self, timeout_s: float) -> Poll: ...
    def committed(self, partition: int) -> int | None:
        """Waits for any open transaction on that offset to end."""

    def resume(self, partition: int, offset: int) -> None: ...
    def position(self, partition: int) -> int: ...
    def close(self) -> None: ...


class Producer(Protocol):
    def send(self, messages: Iterable[Outgoing]) -> None:
        """Returns once the broker has accepted every message."""

    def close(self) -> None: ...


class Transactions(Protocol):
    def commit(self, messages: Iterable[Outgoing], topic: str, offsets: Mapping[int, int], membership: object) -> None:
        """Publish the messages and advance the group's offsets on `topic`: all or nothing."""

    def close(self) -> None: ...


class Client(Protocol):
    def ensure_topic(self, topic: str, partitions: int, config: Mapping[str, str] | None = None) -> int:
        """Create the topic if it is missing. Returns its number of partitions."""

    def offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, range]:
        """What each partition holds, open transactions included."""

    def read(self, topic: str, spans: Mapping[int, range]) -> Iterable[tuple[int, Sequence[Message]]]:
        """The committed messages of each partition's span, in batches."""

    def subscribe(self, topic: str, max_messages: int) -> Subscription: ...
    def producer(self) -> Producer: ...
    def transactions(self) -> Transactions: ...
    def close(self) -> None: ...
