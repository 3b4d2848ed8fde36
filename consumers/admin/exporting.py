"""Writing a group's meters to a file.

An export is a zip file with a `manifest`, and parcels of meters named `PARTITION/NUMBER`.
"""

from pathlib import Path
from zipfile import ZipFile

from metercast.consumers.admin.maintenance import Maintenance, require_stopped, sole_member, stored_partition_count
from metercast.consumers.worker.routing.homes import Homes
from metercast.consumers.worker.routing.mailbox import whole_inbox
from metercast.stream.state.journal import Journal
from metercast.stream.state.records import FORMAT, encode
from metercast.stream.state.transfer import Manifest, parcels
from metercast.stream.transport.interface import Client
from metercast.stream.transport.settings import KafkaSettings

MANIFEST = "manifest"


def export_state(client: Client, kafka: KafkaSettings, topic: str, path: Path) -> int:
    """Write the export, and return its count of meters."""
    partition_count = stored_partition_count(client, kafka)
    require_stopped(client, kafka)
    manifest = Manifest(FORMAT, topic, settings={}, offsets=[], hash=None)
    placed = []
    unserved = []
    with sole_member(kafka, topic) as group, ZipFile(path, "w") as export:
        for partition in range(partition_count):
            journal = group.journal(partition)
            for number, parcel in enumerate(parcels(journal.store, journal.store.used_rows)):
                export.writestr(f"{partition}/{number}", encode(parcel))
                placed.append((partition, parcel.ids))
            manifest.settings |= journal.ledger.status.settings
            manifest.offsets.append(journal.next_offset)
            manifest.topic_ids |= {journal.topic_id} - {""}
            unserved += _first_unserved(group, partition, journal, partition_count)
        # The new group reads again what was still on its way. Readings that a meter already has change nothing.
        for source, offset in unserved:
            manifest.offsets[source] = min(offset, manifest.offsets[source] or 0)
        homes = Homes.around(partition_count, placed) or Homes(partition_count)
        manifest.hash = None if len(homes.pins) else homes.partitioner.hash_name
        export.writestr(MANIFEST, encode(manifest))
    return sum(len(meter_ids) for _, meter_ids in placed)


def _first_unserved(group: Maintenance, home: int, journal: Journal, partition_count: int) -> list[tuple[int, int]]:
    """Return the sources that have messages waiting for this home, each with the offset of its first."""
    detour_topic = group.kafka.detour_topic
    if group.client.partition_count(detour_topic) <= home:  # Version 0.2 had no such topic.
        return []
    inbox = whole_inbox(group.client, detour_topic, home, journal.ledger.status.detour, partition_count)
    return list(inbox.first_waiting_offsets().items())
