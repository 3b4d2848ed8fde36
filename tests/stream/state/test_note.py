import re

import pytest

from metercast.stream.state.note import OffsetNote

NOTE = OffsetNote(record_count=12, restore_from=40)


@pytest.mark.parametrize("text", ['{"version":1,"record_count":12,"restore_from":40}', "12:40", NOTE.encode()])
def test_the_notes_of_this_version_and_of_0_2_are_read(text):
    assert OffsetNote.decode(text) == NOTE


@pytest.mark.parametrize("text", ["", "reset by hand", "12", '{"version":2,"record_count":12,"restore_from":40}'])
def test_anything_else_is_no_note(text):
    assert OffsetNote.decode(text) is None


def test_version_0_2_cannot_take_a_note_for_its_own():
    assert not re.fullmatch(r"(\d{1,18}):(\d{1,18})", NOTE.encode())
