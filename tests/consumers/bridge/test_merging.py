"""Merging a source topic's partitions by the stamps of their readings."""

from metercast.consumers.bridge.merging import Merger
from metercast.consumers.bridge.translation import Translated
from metercast.consumers.messages.schema import Reading

REJECTED = None


def merger_of(*partitions):
    """Return a merger that holds a message for each of these hours, by partition."""
    merger = Merger(range(len(partitions)))
    for partition, hours in enumerate(partitions):
        for offset, hour in enumerate(hours):
            readings = [] if hour is REJECTED else [Reading("m", f"2026-01-05T{hour:02}:00:00Z")]
            merger.add(partition, offset, Translated("source", readings, None), size=100)
    return merger


def hours_of(messages):
    return [int(message.readings[0].timestamp[11:13]) if message.readings else REJECTED for message in messages]


def test_partitions_that_are_read_to_their_end_come_out_in_time_order():
    merger = merger_of([1, 4, 5], [2, 3, 6])
    assert hours_of(merger.take_due(unfinished=[])) == [1, 2, 3, 4, 5, 6]
    assert merger.first_waiting_offsets() == {}


def test_messages_wait_for_a_partition_that_is_behind_despite_one_wild_stamp():
    merger = merger_of([1, 2, 23], [1, 5, 6])
    assert hours_of(merger.take_due(unfinished=[0])) == [1, 1, 2]
    assert merger.first_waiting_offsets() == {0: 2, 1: 1}


def test_a_correction_stays_behind_what_came_before_it_in_its_partition():
    assert hours_of(merger_of([5, 1], [3]).take_due(unfinished=[])) == [5, 1, 3]


def test_a_rejected_message_never_waits_alone():
    merger = merger_of([1, REJECTED], [2])
    assert hours_of(merger.take_due(unfinished=[1])) == [1, 2, REJECTED]
