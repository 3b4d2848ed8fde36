"""Catching a meter whose readings could reach two partitions, which would get wrong forecasts and no error."""

from collections.abc import Iterable

from metercast.producers.publisher import Rejection
from metercast.stream.errors import InputError
from metercast.stream.transport.interface import Messages
from metercast.stream.transport.partitioning import Partitioner

STRAY_MESSAGES = 10  # without a key; they are only rejected


class Placement:
    def __init__(self, topic: str, partitions: int, check_keys: bool) -> None:
        self.partitions = partitions
        self.checks_keys = check_keys and partitions > 1
        self._topic = topic
        self._partitioner = Partitioner(partitions)
        self.keyless = 0  # messages

    def check(self, partition: int, meter_ids: Iterable[str]) -> None:
        if self.checks_keys and not self._partitioner.explains(map(str.encode, filter(None, meter_ids)), partition):
            raise self._split("has keys that no single known hash explains")

    def check_keyed(self) -> None:
        """For a worker that has no meter, and so has never seen a key."""
        if self.keyless > STRAY_MESSAGES:
            raise self._split("has readings without a key")

    def _split(self, cause: str) -> InputError:
        return InputError(
            f"{self._topic} {cause}, so a meter's readings may be split over partitions; pass the feed through "
            "`metercast bridge` into a new topic, or set topics.check_keys=false if each meter keeps to one partition"
        )

    def without_moved(self, partition: int, messages: Messages, until: int) -> tuple[Messages, list[Rejection]]:
        """Sets aside what was left unread, from before the topic grew, for meters that now live elsewhere."""
        if not (self.checks_keys and messages.offsets and messages.offsets[0] < until):
            return messages, []
        places = self._partitioner.places([key or b"" for key in messages.keys])
        stays = [
            offset >= until or key is None or place == partition
            for key, offset, place in zip(messages.keys, messages.offsets, places, strict=True)
        ]
        detail = "the topic gained partitions and this meter moved to another; send the reading again"
        moved = [Rejection.of(partition, messages, n, "moved", detail) for n, stay in enumerate(stays) if not stay]
        return messages.take([n for n, stay in enumerate(stays) if stay]), moved
