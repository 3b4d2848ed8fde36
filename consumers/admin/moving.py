"""Moving meters' state to another group or partition count, and erasing it.

An export is a zip file with a `manifest`, and parcels of meters named `PARTITION/NUMBER`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from zipfile import BadZipFile, ZipFile

import numpy as np

from metercast.consumers.admin.maintenance import Rewritten, sole_member
from metercast.producers.keyed import readings_partitioner
from metercast.producers.publisher import ensure_state_topic
from metercast.stream.errors import InputError
from metercast.stream.state.journal import Journal
from metercast.stream.state.records import FORMAT, Meaning, check_meaning, decode, encode
from metercast.stream.state.transfer import Manifest, Parcel, parcels, unpacked
from metercast.stream.transport.interface import Client
from metercast.stream.transport.partitioning import Partitioner
from metercast.stream.transport.settings import KafkaSettings, TopicSettings

MANIFEST = "manifest"


def export_state(client: Client, kafka: KafkaSettings, topic: str, path: Path) -> int:
    """Returns the count of meters, as the other two do."""
    partitioner = Partitioner(_stored_partitions(client, kafka))
    count = 0
    manifest = Manifest(FORMAT, topic, {}, [], None)
    with sole_member(kafka, topic) as group, ZipFile(path, "w") as export:
        for partition in range(partitioner.partitions):
            journal = group.journal(partition)
            for number, parcel in enumerate(parcels(journal.store, journal.store.used_rows)):
                export.writestr(f"{partition}/{number}", encode(parcel))
                partitioner.explains(map(str.encode, parcel.ids), partition)
            manifest.meaning |= journal.ledger.status.meaning
            manifest.offsets.append(journal.next_offset)
            count += len(journal.store)
        manifest.hash = partitioner.name
        export.writestr(MANIFEST, encode(manifest))
    return count


def import_state(
    client: Client, kafka: KafkaSettings, topics: TopicSettings, meaning: Meaning, path: Path, from_start: bool
) -> int:
    """On the exported topic the new group goes on where the old one stopped. Any other is read from its start."""
    with ExitStack() as resources:
        try:
            export = resources.enter_context(ZipFile(path))
            manifest = decode(export.read(MANIFEST), Manifest)
            check_meaning(manifest.meaning or meaning, meaning)
            offsets = manifest.offsets if manifest.topic == topics.readings and not from_start else []
            partitioner = _target(client, topics, manifest, goes_on=bool(offsets))
            if len(offsets) != partitioner.partitions:
                export = _dealt(export, partitioner, resources)
            return _import(client, kafka, topics.readings, meaning, export, offsets, partitioner.partitions)
        except (BadZipFile, KeyError, ValueError):
            raise InputError(f"{path}: this is damaged, or was not written by `metercast state export`") from None


def erase_meters(client: Client, kafka: KafkaSettings, topic: str, meter_ids: Sequence[str]) -> int:
    """The partitions that held them are written afresh, so that no record with their data stays live."""
    left = set(meter_ids)

    def rewritten() -> Iterator[Rewritten]:
        for partition in range(partitions):
            journal = group.journal(partition)
            store = journal.store
            status = journal.ledger.status
            if (rows := store.find(meter_ids)).max() >= 0:
                left.difference_update(store.ids[row] for row in rows[rows >= 0])
                rest = unpacked(parcels(store, np.setdiff1d(store.used_rows, rows)))
                yield Rewritten(partition, journal, journal.rewrite(rest, status.next_offset, status.moved_until))
        if left:
            raise InputError(f"the group {kafka.group_id} has no meter {min(left)!r}; nothing was erased")

    partitions = _stored_partitions(client, kafka)
    with sole_member(kafka, topic) as group:
        group.commit(rewritten())
    return len(set(meter_ids))


def _stored_partitions(client: Client, kafka: KafkaSettings) -> int:
    if not (count := client.partition_count(kafka.state_topic)):
        raise InputError(f"the group {kafka.group_id} has no state: there is no topic {kafka.state_topic}")
    return count


def _target(client: Client, topics: TopicSettings, manifest: Manifest, goes_on: bool) -> Partitioner:
    if not goes_on:
        return readings_partitioner(client, topics, manifest.hash)
    count = client.partition_count(topics.readings)
    old_count = len(manifest.offsets)
    if count < old_count:
        raise InputError(f"{topics.readings} is not the topic that was exported; pass --from-start")
    if count == old_count:
        return Partitioner(count, manifest.hash)
    if not manifest.hash:
        raise InputError("no known hash explains where the meters lay, so they cannot be placed in more partitions")
    # Every hash explains one partition, and the old partitions' messages may lie by either count.
    if old_count == 1 and not any(client.offsets(topics.readings, range(1, count)).values()):
        raise InputError(f"import once the feed has used the new partitions of {topics.readings}, showing its hash")
    return readings_partitioner(client, topics, manifest.hash, first=old_count)


def _dealt(export: ZipFile, partitioner: Partitioner, resources: ExitStack) -> ZipFile:
    """The same meters in a temporary file, under their new partitions."""
    dealt = resources.enter_context(ZipFile(resources.enter_context(TemporaryFile()), "w"))  # noqa: SIM115
    for number, name in enumerate(name for name in export.namelist() if name != MANIFEST):
        store = unpacked([decode(export.read(name), Parcel)])
        targets = partitioner.places(list(map(str.encode, store.ids)))
        for target in np.unique(targets):
            (parcel,) = parcels(store, np.flatnonzero(targets == target))
            dealt.writestr(f"{target}/{number}", encode(parcel))
    return dealt


def _import(
    client: Client,
    kafka: KafkaSettings,
    topic: str,
    meaning: Meaning,
    export: ZipFile,
    offsets: Sequence[int | None],
    partitions: int,
) -> int:
    names = defaultdict(list)
    counts = list[int]()
    for name in export.namelist():
        names[name.partition("/")[0]].append(name)

    def rewritten() -> Iterator[Rewritten]:
        for partition, available in client.offsets(topic, range(partitions)).items():
            if group.journal(partition).ledger.count:
                raise InputError(f"the group {kafka.group_id} already has state; import under a new kafka.group_id")
            store = unpacked(decode(export.read(name), Parcel) for name in names[str(partition)])
            counts.append(len(store))
            offset = offsets[partition] if partition < len(offsets) else None
            moved_until = available.stop if 0 < len(offsets) < partitions else 0
            entries = (journal := Journal(meaning)).rewrite(store, offset or available.start, moved_until)
            yield Rewritten(partition, journal, entries)

    ensure_state_topic(client, kafka, topic, partitions)
    with sole_member(kafka, topic) as group:
        group.commit(rewritten())
    return sum(counts)
