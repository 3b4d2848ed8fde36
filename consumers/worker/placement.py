"""Catching a meter whose readings could reach two partitions, which would get wrong forecasts and no error."""

from collections.abc import Iterable

from metercast.producers.publisher import Rejection
from metercast.stream.errors import InputError
from metercast.stream.meters.store import FREE
from metercast.stream.transport.interface import Messages
from metercast.stream.transport.partitioning import Partitioner

STRAY_MESSAGES = 10  # So many may come without a key and only be rejected.


class Placement:
    def __init__(self, topic: str, partitions: int, check_keys: bool) -> None:
        self.partitions = partitions
        self.checks_keys = check_keys and partitions > 1
        self.keyless_messages = 0
        self._topic = topic
        self._partitioner = Partitioner(partitions)
        self._checked_partitions: set[int] = set()

    def check(self, partition: int, meter_ids: Iterable[str]) -> None:
        """Raise InputError unless one known hash puts these meters here, and all earlier ones where they were."""
        keys = (meter_id.encode() for meter_id in meter_ids if meter_id != FREE)
        if self.checks_keys and not self._partitioner.explains(keys, partition):
            raise self._split_error("has keys that no single known hash explains")

    def check_once(self, partition: int, meter_ids: Iterable[str]) -> None:
        """Check all of a partition's meters, unless that has been done."""
        if partition not in self._checked_partitions:
            self.check(partition, meter_ids)
            self._checked_partitions.add(partition)

    def check_keyed(self) -> None:
        """Raise InputError if more than a few messages came without a key."""
        if self.keyless_messages > STRAY_MESSAGES:
            raise self._split_error("has readings without a key")

    def without_moved(self, partition: int, messages: Messages, until: int) -> tuple[Messages, list[Rejection]]:
        """Set aside the messages before offset `until`, when the topic grew, whose meters now live elsewhere."""
        if not (self.checks_keys and messages.offsets and messages.offsets[0] < until):
            return messages, []
        places = self._partitioner.places([key or b"" for key in messages.keys])
        detail = "the topic gained partitions and this meter moved to another; send the reading again"
        staying = []
        moved = []
        for index, (key, offset, place) in enumerate(zip(messages.keys, messages.offsets, places, strict=True)):
            if offset >= until or key is None or place == partition:
                staying.append(index)
            else:
                moved.append(Rejection.of(partition, messages, index, "moved", detail))
        return messages.take(staying), moved

    def _split_error(self, cause: str) -> InputError:
        return InputError(
            f"{self._topic} {cause}, so a meter's readings may be split over partitions; pass the feed through "
            "`metercast bridge` into a new topic, or set topics.check_keys=false if each meter keeps to one partition"
        )
