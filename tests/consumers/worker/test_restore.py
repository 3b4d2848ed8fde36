import pytest

from metercast.consumers.worker.restore import is_current, starting_offset
from metercast.stream.errors import ServiceError
from metercast.stream.state.journal import Journal
from metercast.stream.state.note import OffsetNote
from metercast.stream.transport.interface import Commit


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        (OffsetNote(record_count=12, restore_from=3).encode(), True),
        (OffsetNote(record_count=13, restore_from=3).encode(), False),
        ("12:3", True),
        ("13:3", False),
        ("", False),
    ],
)
def test_memory_is_current_only_if_the_note_has_its_count(note, expected):
    journal = Journal({})
    journal.ledger.record_count = 12
    assert is_current(journal, Commit(7, note)) == expected


@pytest.mark.parametrize(
    ("stored", "committed", "offset"), [(None, None, 5), (50, 50, 50), (50, None, 50), (50, 20, 50), (2, 5, 5)]
)
def test_where_reading_goes_on(stored, committed, offset):
    assert starting_offset("topic", stored, committed, range(5, 100)) == offset


@pytest.mark.parametrize(("offset", "message"), [(2, "3 messages were deleted"), (101, "shorter")])
def test_input_that_is_gone_is_never_skipped(offset, message):
    with pytest.raises(ServiceError, match=message):
        starting_offset("topic", offset, offset, range(5, 100))
