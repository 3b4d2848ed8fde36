"""Writing a group's meters to a file.

An export is a zip file with a `manifest`, and parcels of meters named `PARTITION/NUMBER`.
"""

from pathlib import Path
from zipfile import ZipFile

from metercast.consumers.admin.erasing import parcels_after_erasures
from metercast.consumers.admin.maintenance import Maintenance, require_stopped, sole_member, stored_partition_count
from metercast.consumers.worker.routing.homes import Homes
from metercast.consumers.worker.routing.inbox import Inbox
from metercast.consumers.worker.routing.mailbox import whole_inbox
from metercast.stream.state.journal import Journal
from metercast.stream.state.records import FORMAT, encode
from metercast.stream.state.transfer import Manifest
from metercast.stream.transport.interface import Client
from metercast.stream.transport.settings import KafkaSettings

MANIFEST = "manifest"


def export_state(client: Client, kafka: KafkaSettings, topic: str, path: Path) -> int:
    """Write the export, and return its count of meters."""
    partition_count = stored_partition_count(client, kafka)
    require_stopped(client, kafka)
    manifest = Manifest(FORMAT, topic, settings={}, offsets=[], hash=None)
    placed = []
    unserved: list[tuple[int, int]] = []
    with sole_member(kafka, topic) as group, ZipFile(path, "w") as export:
        for partition in range(partition_count):
            journal = group.journal(partition)
            inbox = _undone_mail(group, partition, journal, partition_count)
            for number, parcel in enumerate(parcels_after_erasures(journal, inbox)):
                export.writestr(f"{partition}/{number}", encode(parcel))
                placed.append((partition, parcel.ids))
            manifest.settings |= journal.ledger.status.settings
            manifest.offsets.append(journal.next_offset)
            manifest.topic_ids |= {journal.topic_id} - {""}
            unserved += inbox.first_waiting_offsets().items()
        # The new group reads again what was still on its way. Readings that a meter already has change nothing.
        for source, offset in unserved:
            manifest.offsets[source] = min(offset, manifest.offsets[source] or 0)
        homes = Homes.around(partition_count, placed) or Homes(partition_count)
        manifest.hash = None if len(homes.pins) else homes.partitioner.hash_name
        export.writestr(MANIFEST, encode(manifest))
    return sum(len(meter_ids) for _, meter_ids in placed)


def _undone_mail(group: Maintenance, home: int, journal: Journal, partition_count: int) -> Inbox:
    detour_topic = group.kafka.detour_topic
    stored = journal.ledger.status.detour
    if group.client.partition_count(detour_topic) <= home:  # Version 0.2 had no such topic.
        return Inbox(stored, partition_count, now=0)
    return whole_inbox(group.client, detour_topic, home, stored, partition_count)
