"""A journal from the records of its partition, taken one by one in the topic's order."""

from metercast.stream.errors import InputError
from metercast.stream.meters.store import MeterStore
from metercast.stream.state import format_1
from metercast.stream.state.journal import MIGRATED, Journal
from metercast.stream.state.records import Meaning, Record, blocks_of, check_meaning, decode


def incomplete() -> InputError:
    return InputError(
        "the stored state is incomplete or was not written by metercast; "
        "import an export of it, or start afresh, under a new kafka.group_id"
    )


class Rebuild:
    def __init__(self, meaning: Meaning) -> None:
        """Stored state must agree with `meaning`, which may be empty."""
        self._meaning = meaning
        self._journal = Journal(meaning)
        self._old: dict[format_1.Key, bytes] = {}
        self._old_keys: dict[bytes, None] = {}
        self._unbroken_from: int | None = None  # since which every record has been applied

    def add(self, offset: int, key: bytes | None, value: bytes | None) -> None:
        try:
            parsed = format_1.Key.decode(key or b"")
            if parsed.part < parsed.parts:
                self._add_old(key or b"", parsed, value)
            elif value is not None:  # a tombstone needs no undoing, as later records overwrite what it deletes
                self._apply(offset, parsed.number, decode(value, Record))
        except (ValueError, LookupError):
            raise incomplete() from None

    def finish(self) -> Journal:
        journal = self._journal
        ledger = self._journal.ledger
        if self._old and not self._migrate():
            raise incomplete()
        needs_from = ledger.status.needs_from
        if self._unbroken_from is not None and self._unbroken_from > needs_from:
            raise incomplete()
        since = {block: max(ledger.since.get(block, needs_from), needs_from) for block in blocks_of(journal.store)}
        ledger.since = dict(sorted(since.items(), key=lambda item: item[1]))
        ledger.old_keys = list(self._old_keys)
        ledger.status.needs_from = min(since.values(), default=needs_from)  # as the last writer knew
        return journal

    def _add_old(self, key: bytes, parsed: format_1.Key, value: bytes | None) -> None:
        if value is None:
            self._old.pop(parsed, None)
            self._old_keys.pop(key, None)
        else:
            self._old[parsed] = value
            self._old_keys[key] = None

    def _migrate(self) -> bool:
        old = self._old
        self._old = {}
        ledger = self._journal.ledger
        if migrated := format_1.migrate(old, self._meaning):
            self._journal.store, ledger.status = migrated
            ledger.count = max(old).number + 1
            self._unbroken_from = MIGRATED
            ledger.status.needs_from = MIGRATED
            ledger.status.deleted_until = ledger.count
        return bool(migrated)

    def _apply(self, offset: int, number: int, record: Record) -> None:
        journal = self._journal
        ledger = self._journal.ledger
        check_meaning(record.status.meaning, self._meaning)
        if self._old:
            self._migrate()  # which may fail, once images have taken the place of those records
        if self._unbroken_from is None or number != ledger.count:
            journal.store = MeterStore()
            ledger.since = {}
            self._unbroken_from = number
        ledger.status = record.status
        ledger.count = number + 1
        journal.store.resize(record.status.row_count, record.status.page_count)
        record.content.write(journal.store)
        if record.content.block:
            ledger.since[record.content.block] = number
            if not self._old_keys:  # which a restore must see, to delete them
                journal.mark(number, offset)
