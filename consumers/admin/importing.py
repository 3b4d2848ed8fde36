"""Giving an export's meters to a new group, whose readings topic may have another partition count."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from zipfile import BadZipFile, ZipFile

import numpy as np

from metercast.consumers.admin.exporting import MANIFEST
from metercast.consumers.admin.maintenance import Maintenance, Rewritten, sole_member
from metercast.consumers.topics import StateTopic
from metercast.producers.keyed import readings_partitioner
from metercast.producers.publisher import ensure_state_topic
from metercast.stream.errors import InputError
from metercast.stream.state.journal import Journal
from metercast.stream.state.records import StateSettings, check_settings, decode, encode
from metercast.stream.state.transfer import Manifest, Parcel, parcels, unpacked
from metercast.stream.transport.clients import listed
from metercast.stream.transport.interface import Client
from metercast.stream.transport.partitioning import Partitioner
from metercast.stream.transport.settings import KafkaSettings, TopicSettings


def import_state(
    client: Client, kafka: KafkaSettings, topics: TopicSettings, settings: StateSettings, path: Path, from_start: bool
) -> int:
    """Import all the meters or none, and return their count.

    On the exported topic the new group goes on where the old one stopped. Any other is read from its start.
    """
    with _blaming(path), ExitStack() as resources:
        export = resources.enter_context(ZipFile(path))
        manifest = decode(export.read(MANIFEST), Manifest)
        if manifest.settings:  # A group that has stored nothing has none.
            check_settings(manifest.settings, settings)
        live_ids = {found.id for found in client.describe([topics.readings]).values()}
        goes_on = manifest.topic == topics.readings and manifest.topic_ids <= live_ids and not from_start
        offsets = manifest.offsets if goes_on else []
        if offsets:
            partitioner = _partitioner_of_exported_topic(client, topics, manifest)
        else:
            partitioner = readings_partitioner(client, topics, manifest.hash)
        if len(offsets) != partitioner.partitions:
            export = resources.enter_context(_repartitioned(export, partitioner))

        ensure_state_topic(client, kafka, topics.readings, partitioner.partitions)
        StateTopic(kafka).keep_compacted(client)
        meters = _ImportedMeters(export, settings, offsets)
        with sole_member(kafka, topics.readings) as group:
            group.commit(meters.rewritten(group, partitioner.partitions))
        return meters.count


class _ImportedMeters:
    """An export whose parcels are named after their new partitions."""

    def __init__(self, export: ZipFile, settings: StateSettings, offsets: Sequence[int | None]) -> None:
        """`offsets` says where the old group stopped in each partition. It is empty to read from the start."""
        self.count = 0  # of the meters that have been read so far
        self._export = export
        self._settings = settings
        self._offsets = dict(enumerate(offsets))
        self._names_by_folder = defaultdict(list)
        for name in export.namelist():
            folder, _, _ = name.partition("/")
            self._names_by_folder[folder].append(name)

    def rewritten(self, group: Maintenance, partition_count: int) -> Iterator[Rewritten]:
        topic_id = listed(group.client, group.topic).id
        topic_has_grown = 0 < len(self._offsets) < partition_count
        for partition, available in group.client.offsets(group.topic, range(partition_count)).items():
            if group.journal(partition).ledger.record_count:
                raise InputError(
                    f"the group {group.kafka.group_id} already has state; import under a new kafka.group_id"
                )
            names = self._names_by_folder[str(partition)]
            store = unpacked(decode(self._export.read(name), Parcel) for name in names)
            self.count += len(store)
            stopped_at = self._offsets.get(partition)
            next_offset = stopped_at if stopped_at else available.start
            moved_until = available.stop if topic_has_grown else 0
            journal = Journal(self._settings)
            journal.ledger.set_topic(topic_id)
            yield Rewritten(partition, journal, journal.rewrite(store, next_offset, moved_until))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Turn what a damaged file raises into an InputError that names it."""
    try:
        yield
    except (BadZipFile, KeyError, ValueError):
        raise InputError(f"{path}: this is damaged, or was not written by `metercast state export`") from None


def _partitioner_of_exported_topic(client: Client, topics: TopicSettings, manifest: Manifest) -> Partitioner:
    """Return how the topic places its meters now, which differs from the export if it has gained partitions."""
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


@contextmanager
def _repartitioned(export: ZipFile, partitioner: Partitioner) -> Iterator[ZipFile]:
    """Give the same meters in a temporary file, under their new partitions."""
    names = [name for name in export.namelist() if name != MANIFEST]
    with TemporaryFile() as file, ZipFile(file, "w") as repartitioned:
        for number, name in enumerate(names):
            store = unpacked([decode(export.read(name), Parcel)])
            targets = partitioner.places([meter_id.encode() for meter_id in store.ids])
            for target in np.unique(targets):
                (parcel,) = parcels(store, np.flatnonzero(targets == target))
                repartitioned.writestr(f"{target}/{number}", encode(parcel))
        yield repartitioned
