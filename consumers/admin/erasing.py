"""Erasing meters from a group's state."""

from collections.abc import Iterator, Sequence

import numpy as np

from metercast.consumers.admin.maintenance import Maintenance, Rewritten, sole_member, stored_partition_count
from metercast.stream.errors import InputError
from metercast.stream.meters.store import NO_ROW
from metercast.stream.state.transfer import parcels, unpacked
from metercast.stream.transport.interface import Client
from metercast.stream.transport.settings import KafkaSettings


def erase_meters(client: Client, kafka: KafkaSettings, topic: str, meter_ids: Sequence[str]) -> int:
    """Erase all the meters or none, and return their count."""
    partition_count = stored_partition_count(client, kafka)
    with sole_member(kafka, topic) as group:
        group.commit(_partitions_without(group, partition_count, meter_ids))
    return len(set(meter_ids))


def _partitions_without(group: Maintenance, partition_count: int, meter_ids: Sequence[str]) -> Iterator[Rewritten]:
    """The partitions that held the meters are written afresh, so that no record with their data stays live."""
    not_found = set(meter_ids)
    for partition in range(partition_count):
        journal = group.journal(partition)
        store = journal.store
        rows = store.find(meter_ids)
        erased_rows = rows[rows != NO_ROW]
        if len(erased_rows) == 0:
            continue
        not_found.difference_update(store.ids[row] for row in erased_rows)
        rest = unpacked(parcels(store, np.setdiff1d(store.used_rows, erased_rows)))
        status = journal.ledger.status
        yield Rewritten(partition, journal, journal.rewrite(rest, status.next_offset, status.moved_until))
    if not_found:
        raise InputError(f"the group {group.kafka.group_id} has no meter {min(not_found)!r}; nothing was erased")
