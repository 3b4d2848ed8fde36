"""Erasing meters from a group's state.

The request goes into the detour topic, where a partition's owner finds it. If no worker runs, the command does the
work itself.
"""

import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress

import numpy as np

from metercast.consumers.admin.maintenance import (
    MEMBERS_POLL_S,
    Maintenance,
    Rewritten,
    RunningWorkers,
    sole_member,
    stored_partition_count,
)
from metercast.consumers.worker.routing.inbox import Inbox
from metercast.consumers.worker.routing.mail import Erasure, addressed, open_detour, opened
from metercast.consumers.worker.routing.mailbox import committed_note, whole_inbox
from metercast.consumers.worker.stored_meters import stored_meters
from metercast.stream.errors import InputError, ServiceError
from metercast.stream.state.journal import Journal
from metercast.stream.state.transfer import Parcel, parcels, unpacked
from metercast.stream.transport.interface import Client, TransportError
from metercast.stream.transport.settings import KafkaSettings

REQUEST_METERS = 500  # fit in one message, however long their ids


def erase_meters(client: Client, kafka: KafkaSettings, topic: str, meter_ids: Sequence[str]) -> int:
    """Erase the meters, or none if one is unknown. Return their count once no live record of the state holds them."""
    partition_count = stored_partition_count(client, kafka)
    meters_by_home = _locate(client, kafka, topic, set(meter_ids))
    detour = open_detour(client, kafka, partition_count)
    unfinished = _request(client, kafka.detour_topic, meters_by_home)
    deadline = time.monotonic() + kafka.retry_for.total_seconds()
    while True:
        if client.member_count() == 0:
            with suppress(RunningWorkers), sole_member(kafka, topic) as group:
                group.commit(_partitions_without(group, unfinished, partition_count))
        unfinished = {
            home: offset
            for home, offset in unfinished.items()
            if committed_note(client, topic, home, detour).erased_until <= offset
        }
        if not unfinished:
            return len(set(meter_ids))
        if time.monotonic() > deadline:
            raise ServiceError(
                f"the workers of {kafka.group_id} have not erased the meters within kafka.retry_for; "
                "the request stands, and they will carry it out once they have caught up with their input"
            )
        time.sleep(MEMBERS_POLL_S)


def parcels_after_erasures(journal: Journal, inbox: Inbox) -> Iterator[Parcel]:
    """Take all requests from a home's inbox, and return the meters that they leave."""
    meter_ids = inbox.take_erasures(purge_before=journal.ledger.record_count, overtaking=True) or []
    store = journal.store
    return parcels(store, np.setdiff1d(store.used_rows, store.find(meter_ids)))


def _locate(client: Client, kafka: KafkaSettings, topic: str, wanted: set[str]) -> dict[int, list[str]]:
    """Return the partitions that hold any of the meters, with those that they hold."""
    found = {home: sorted(wanted.intersection(held)) for home, held in stored_meters(client, kafka, topic)}
    if unknown := wanted.difference(*found.values()):
        raise InputError(f"the group {kafka.group_id} has no meter {min(unknown)!r}; nothing was erased")
    return {home: meter_ids for home, meter_ids in found.items() if meter_ids}


def _request(client: Client, detour_topic: str, meters_by_home: Mapping[int, list[str]]) -> dict[int, int]:
    """Ask each home to erase its meters, and return the offset of the last request to each."""
    request_id = uuid.uuid4().hex
    requests = [
        (home, Erasure(meter_ids[first : first + REQUEST_METERS], request_id))
        for home, meter_ids in meters_by_home.items()
        for first in range(0, len(meter_ids), REQUEST_METERS)
    ]
    before = client.offsets(detour_topic, meters_by_home)
    with closing(client.producer()) as producer:
        producer.send([addressed(detour_topic, requests)])
    after = client.offsets(detour_topic, meters_by_home)
    offsets = {}
    for home, messages in client.read(
        detour_topic, {home: range(before[home].stop, after[home].stop) for home in after}
    ):
        for offset, mail in zip(messages.offsets, map(opened, messages.values), strict=True):
            if isinstance(mail, Erasure) and mail.request_id == request_id:
                offsets[home] = offset
    if offsets.keys() != meters_by_home.keys():
        raise TransportError(f"{detour_topic} does not show what was just written to it")
    return offsets


def _partitions_without(group: Maintenance, homes: Iterable[int], partition_count: int) -> Iterator[Rewritten]:
    """Carry out these homes' requests. Each is written afresh, so that no record with the meters' data stays live."""
    for home in homes:
        journal = group.journal(home)
        ledger = journal.ledger
        inbox = whole_inbox(group.client, group.kafka.detour_topic, home, ledger.status.detour, partition_count)
        rest = unpacked(parcels_after_erasures(journal, inbox))
        ledger.update_status(detour=inbox.status())
        yield Rewritten(home, journal, journal.rewrite(rest, journal.next_offset))
