"""One partition's state as numbered records of a compacted topic.

Each transaction writes its patches, and about as many bytes of fresh images of the blocks whose images are oldest.
Records from before every block's image are then deleted. So no transaction is ever large, the topic holds about twice
the state, and applying its records in order restores the store.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import msgspec

from metercast.stream.meters.store import MeterStore
from metercast.stream.state.changes import Changes
from metercast.stream.state.records import (
    FORMAT,
    Block,
    Content,
    Meaning,
    Record,
    Status,
    blocks_of,
    encode,
    image,
    patches,
)

# Small records cost a restore more than their bytes, and a small block needs no fresh image each time.
SMALLEST_PATCH_BYTES = 4096
SMALLEST_IMAGE_BYTES = 128 * 1024
MOST_TOMBSTONES = 500  # in a transaction, beyond one for each record that it adds
MIGRATED = -1  # in place of a record's number: what the records of format 1 hold

Entry = tuple[bytes, bytes | None]  # key and value


def key_of(number: int) -> bytes:
    """In the shape of format 1's keys, so that its reader gets as far as saying that it needs an upgrade."""
    return b"snapshot.%d.%d.1" % (number, FORMAT)


@dataclass
class Ledger:
    """What is in the topic."""

    status: Status
    count: int = 0  # the next record's number
    since: dict[Block, int] = field(default_factory=dict)  # the record that each is rebuilt from; oldest first
    credit_bytes: int = 0  # that images may take
    old_keys: list[bytes] = field(default_factory=list)  # of format 1, without tombstones yet


class Journal:
    def __init__(self, meaning: Meaning) -> None:
        self.store = MeterStore()
        self.ledger = Ledger(Status(FORMAT, meaning))
        self._marks: deque[tuple[int, int]] = deque([(MIGRATED, 0)])

    @property
    def next_offset(self) -> int | None:
        return self.ledger.status.next_offset

    @property
    def has_written(self) -> bool:
        """Whether the topic has a record of this format."""
        return self.ledger.status.deleted_until < self.ledger.count

    def mark(self, number: int, offset: int) -> None:
        """Note that the records from this number on lie at or after this offset of the state topic."""
        if number > self._marks[-1][0]:
            self._marks.append((number, offset))
        while len(self._marks) > 1 and self._marks[1][0] <= self.ledger.status.needs_from and not self.ledger.old_keys:
            self._marks.popleft()

    def note(self, ledger: Ledger) -> str:
        """To commit with the input's offset: the count of records, and where a restore may start to read."""
        return f"{ledger.count}:{self._marks[0][1]}"

    def record(self, changes: Changes, next_offset: int) -> tuple[list[Entry], Ledger]:
        """The entries to commit with the work that made these changes, and the ledger to keep if that succeeds."""
        old = self.ledger
        since = old.since | {block: old.count for block in blocks_of(self.store) if block not in old.since}
        ledger = replace(old, status=self._status(next_offset=next_offset), since=since)
        entries = [self._entry(ledger, patch) for patch in patches(changes)]
        ledger.credit_bytes += max(sum(len(value or b"") for _, value in entries), SMALLEST_PATCH_BYTES)
        for block in list(since):
            if ledger.credit_bytes < SMALLEST_IMAGE_BYTES:
                break
            del since[block]
            since[block] = ledger.count
            entries.append(self._entry(ledger, image(self.store, block)))
            ledger.credit_bytes -= max(len(entries[-1][1] or b""), SMALLEST_IMAGE_BYTES)
        ledger.credit_bytes = min(ledger.credit_bytes, SMALLEST_IMAGE_BYTES)
        # The next transaction's records say so, which makes any committed prefix of the topic consistent.
        needs_from = next(iter(since.values()), ledger.count - 1)
        entries += _tombstones(ledger, len(entries) + MOST_TOMBSTONES)
        ledger.status = msgspec.structs.replace(ledger.status, needs_from=needs_from)
        return entries, ledger

    def rewrite(self, store: MeterStore, next_offset: int | None, moved_until: int) -> Iterator[Entry]:
        """Entries that put this store in place of the state, and delete all of the old."""
        self.store = store
        ledger = self.ledger
        ledger.count += 1  # at a gap in the numbers, a restore starts afresh
        ledger.status = self._status(next_offset=next_offset, moved_until=moved_until, needs_from=ledger.count)
        yield from _tombstones(ledger, ledger.count + len(ledger.old_keys))
        yield from (self._entry(ledger, patch) for patch in patches(Changes(store, [])))
        yield from (self._entry(ledger, image(store, block)) for block in blocks_of(store))

    def _status(self, **changes: int | None) -> Status:
        sizes = {"row_count": len(self.store.ids), "page_count": self.store.page_count}
        return msgspec.structs.replace(self.ledger.status, **sizes, **changes)

    @staticmethod
    def _entry(ledger: Ledger, content: Content) -> Entry:
        ledger.count += 1
        return key_of(ledger.count - 1), encode(Record(FORMAT, ledger.status, content))


def _tombstones(ledger: Ledger, most: int) -> list[Entry]:
    status = ledger.status
    if status.needs_from == MIGRATED:
        return []
    old_keys = ledger.old_keys[:most]
    ledger.old_keys = ledger.old_keys[most:]
    numbers = range(status.deleted_until, status.needs_from)[:most]
    ledger.status = msgspec.structs.replace(status, deleted_until=status.deleted_until + len(numbers))
    return [(key, None) for key in (*old_keys, *map(key_of, numbers))]
