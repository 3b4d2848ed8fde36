"""Writing a group's meters to a file.

An export is a zip file with a `manifest`, and parcels of meters named `PARTITION/NUMBER`.
"""

from pathlib import Path
from zipfile import ZipFile

from metercast.consumers.admin.maintenance import sole_member, stored_partition_count
from metercast.stream.state.records import FORMAT, encode
from metercast.stream.state.transfer import Manifest, parcels
from metercast.stream.transport.interface import Client
from metercast.stream.transport.partitioning import Partitioner
from metercast.stream.transport.settings import KafkaSettings

MANIFEST = "manifest"


def export_state(client: Client, kafka: KafkaSettings, topic: str, path: Path) -> int:
    """Write the export, and return its count of meters."""
    partitioner = Partitioner(stored_partition_count(client, kafka))
    manifest = Manifest(FORMAT, topic, settings={}, offsets=[], hash=None)
    meter_count = 0
    with sole_member(kafka, topic) as group, ZipFile(path, "w") as export:
        for partition in range(partitioner.partitions):
            journal = group.journal(partition)
            for number, parcel in enumerate(parcels(journal.store, journal.store.used_rows)):
                export.writestr(f"{partition}/{number}", encode(parcel))
                partitioner.explains(map(str.encode, parcel.ids), partition)  # This rules out the hashes that do not.
            manifest.settings |= journal.ledger.status.settings
            manifest.offsets.append(journal.next_offset)
            manifest.topic_ids |= {journal.topic_id} - {""}
            meter_count += len(journal.store)
        manifest.hash = partitioner.name
        export.writestr(MANIFEST, encode(manifest))
    return meter_count
