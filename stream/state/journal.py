"""One partition's state as numbered records of a compacted topic.

Each transaction writes its patches, and about as many bytes of fresh images of the blocks whose images are oldest.
Records from before every block's image are then deleted. So no transaction is ever large, the topic holds about twice
the state, and applying its records in order restores the store.

A description of the layout would be most of a small patch. It goes only into a record that changes the layout, and
into those that may become the oldest that a restore needs: images, and the first record of a block.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from metercast.stream.meters.store import MeterStore
from metercast.stream.state.changes import Changes
from metercast.stream.state.contents import blocks_of, image, patches
from metercast.stream.state.description import RUNNING_LAYOUT, Layout
from metercast.stream.state.detour import Detour
from metercast.stream.state.note import DetourNote, OffsetNote
from metercast.stream.state.records import (
    FORMAT,
    NO_LAYOUT,
    Block,
    Content,
    Record,
    StateSettings,
    Status,
    encode,
    key_of,
    packed_layout,
)

# Small records cost a restore more than their bytes, and a small block needs no fresh image each time.
SMALLEST_PATCH_BYTES = 4096
SMALLEST_IMAGE_BYTES = 128 * 1024
MOST_TOMBSTONES = 500  # in a transaction, beyond one for each record that it adds
PURGE_BYTES = 8 << 20  # of further images in a transaction, while older records hold an erased meter

Entry = tuple[bytes, bytes | None]  # a message's key and value; a tombstone has no value


class Bookmark(NamedTuple):
    """The records from this number on lie at or after this offset of the state topic."""

    number: int
    offset: int


@dataclass
class Ledger:
    """What is in the topic. A transaction works on a copy, which is kept only if it commits."""

    status: Status
    record_count: int = 0  # which is also the next record's number
    layout: Layout | None = None  # of the latest record; None before a first description
    must_describe_layout: bool = False  # in the next record, so that a restore can start there
    rebuilt_from: dict[Block, int] = field(default_factory=dict)  # the first record that each needs; oldest first
    image_credit_bytes: int = 0  # which patches earn and images spend

    def update_status(self, **changes: int | str | Detour | None) -> None:
        """Replace the status, which the ledger that this was copied from still holds."""
        self.status = msgspec.structs.replace(self.status, **changes)

    def append(self, content: Content) -> Entry:
        """Return the next record, with a description of the layout if a reader may need one."""
        needs_layout = content.block is not None or self.must_describe_layout or self.layout != RUNNING_LAYOUT
        record = Record(
            FORMAT, self.status, content, layout=packed_layout(RUNNING_LAYOUT) if needs_layout else NO_LAYOUT
        )
        key = key_of(self.record_count)
        self.record_count += 1
        self.layout = RUNNING_LAYOUT
        self.must_describe_layout = False
        return key, encode(record)

    def tombstones(self, most: int) -> list[Entry]:
        """Return the tombstones of the oldest records that no restore needs."""
        numbers = range(self.status.deleted_until, self.status.needs_from)[:most]
        self.update_status(deleted_until=self.status.deleted_until + len(numbers))
        return [(key_of(number), None) for number in numbers]


class Journal:
    """A partition's meters in memory, and the account of how they are stored."""

    def __init__(self, settings: StateSettings) -> None:
        self.store = MeterStore()
        self.ledger = Ledger(Status(FORMAT, settings))
        self.topic_id = ""  # of the readings topic that the offsets given to `record` belong to
        self._bookmarks = deque([Bookmark(0, 0)])  # The first is the latest that a restore may start at.

    @property
    def next_offset(self) -> int | None:
        """The offset of the first reading that the state does not include. None until something is stored."""
        return self.ledger.status.next_offset

    def bookmark(self, number: int, offset: int) -> None:
        """Remember that the records from this number on lie at or after this offset of the state topic."""
        bookmarks = self._bookmarks
        if number > bookmarks[-1].number:
            bookmarks.append(Bookmark(number, offset))
        while len(bookmarks) > 1 and bookmarks[1].number <= self.ledger.status.needs_from:
            bookmarks.popleft()

    def note(self, ledger: Ledger) -> OffsetNote:
        """Return the note to commit with the input's offset, in the transaction that leads to this ledger."""
        detour = ledger.status.detour
        erased_until = detour.purged_until if ledger.status.is_purging else detour.erased_until
        return OffsetNote(
            record_count=ledger.record_count,
            restore_from=self._bookmarks[0].offset,
            detour=DetourNote(detour.topic_id, detour.next_offset, erased_until),
        )

    def record(self, changes: Changes, next_offset: int, detour: Detour | None = None) -> tuple[list[Entry], Ledger]:
        """Return the entries to commit with the work that made these changes, and the ledger to keep if it commits."""
        ledger = replace(self.ledger, rebuilt_from=dict(self.ledger.rebuilt_from))
        self._begin(ledger, next_offset)
        ledger.update_status(topic_id=self.topic_id, detour=detour or ledger.status.detour)
        self._add_new_blocks(ledger)
        entries = [ledger.append(patch) for patch in patches(changes)]
        ledger.image_credit_bytes += max(sum(map(_size, entries)), SMALLEST_PATCH_BYTES)
        if ledger.status.needs_from < ledger.status.detour.purge_before:
            ledger.image_credit_bytes += PURGE_BYTES
        entries += self._fresh_images(ledger)
        entries += ledger.tombstones(len(entries) + MOST_TOMBSTONES)
        # The fresh images make older records needless. Only the next transaction states that and deletes them, which
        # makes any committed prefix of the topic consistent.
        ledger.update_status(needs_from=next(iter(ledger.rebuilt_from.values()), ledger.record_count - 1))
        return entries, ledger

    def rewrite(self, store: MeterStore, next_offset: int | None) -> Iterator[Entry]:
        """Yield entries that put this store in place of the state, and delete all of the old. The journal is spent."""
        self.store = store
        ledger = self.ledger
        ledger.record_count += 1  # At a gap in the numbers, a restore starts afresh.
        self._begin(ledger, next_offset)
        ledger.update_status(needs_from=ledger.record_count)
        ledger.must_describe_layout = True
        yield from ledger.tombstones(ledger.record_count)
        for patch in patches(Changes(store, [])):
            yield ledger.append(patch)
        for block in blocks_of(store):
            yield ledger.append(image(store, block))

    def _begin(self, ledger: Ledger, next_offset: int | None) -> None:
        ledger.update_status(
            format=FORMAT, row_count=len(self.store.ids), page_count=self.store.page_count, next_offset=next_offset
        )

    def _add_new_blocks(self, ledger: Ledger) -> None:
        """A new block starts as zeros, so this transaction's patches are all that it needs."""
        blocks = blocks_of(self.store)
        new_blocks = [block for block in blocks if block not in ledger.rebuilt_from]
        if len(ledger.rebuilt_from) + len(new_blocks) > len(blocks):  # Compaction has dropped the last pages.
            for block in ledger.rebuilt_from.keys() - blocks:
                del ledger.rebuilt_from[block]
        ledger.rebuilt_from |= dict.fromkeys(new_blocks, ledger.record_count)
        if new_blocks or not blocks:  # An empty store is restored from its latest record.
            ledger.must_describe_layout = True

    def _fresh_images(self, ledger: Ledger) -> list[Entry]:
        """Spend the credit on images of the blocks that need the oldest records."""
        entries = []
        for block in list(ledger.rebuilt_from):
            if ledger.image_credit_bytes < SMALLEST_IMAGE_BYTES:
                break
            del ledger.rebuilt_from[block]  # so that it moves to the end
            ledger.rebuilt_from[block] = ledger.record_count
            entry = ledger.append(image(self.store, block))
            ledger.image_credit_bytes -= max(_size(entry), SMALLEST_IMAGE_BYTES)
            entries.append(entry)
        ledger.image_credit_bytes = min(ledger.image_credit_bytes, SMALLEST_IMAGE_BYTES)
        return entries


def _size(entry: Entry) -> int:
    _, value = entry
    return len(value or b"")
