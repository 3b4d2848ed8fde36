"""Table rows as JSON messages keyed by meter."""

import pyarrow as pa

from metercast.producers.records import json_rows
from metercast.stream.transport.clients import ensure_topic
from metercast.stream.transport.interface import Client, Outgoing
from metercast.stream.transport.partitioning import DEFAULT_HASH, Partitioner, hash_that_explains
from metercast.stream.transport.settings import TopicSettings

SAMPLE_MESSAGES = 200  # This many are read from each partition, to tell which hash placed them.


def keyed_messages(table: pa.Table, topic: str, partitioner: Partitioner) -> Outgoing:
    """Return a message for each row, in the partition of its meter. Each meter's id is encoded and hashed once."""
    meters = table["meter_id"].combine_chunks().dictionary_encode()
    key_of_meter = meters.dictionary.cast(pa.binary()).to_pylist()
    meter_of_row = meters.indices.to_numpy()
    partitions = partitioner.places(key_of_meter)[meter_of_row].tolist()
    keys = [key_of_meter[meter] for meter in meter_of_row.tolist()]
    return Outgoing(topic, partitions, keys, json_rows(table))


def readings_partitioner(client: Client, topics: TopicSettings) -> Partitioner:
    """Return a partitioner with the hash that the readings topic uses, which spares the workers a detour."""
    partitions = ensure_topic(client, topics.readings, topics.partitions)
    return Partitioner(partitions, hash_in_use(client, topics.readings, partitions) or DEFAULT_HASH)


def hash_in_use(
    client: Client, topic: str, partitions: int, preferred: str | None = None, first: int = 0
) -> str | None:
    """Return the hash that explains the latest keys in the partitions from `first` on, if one does.

    Without any key to go by, that is the preferred hash.
    """
    spans = client.offsets(topic, range(first, partitions), readable=True)
    latest = {partition: span[-SAMPLE_MESSAGES:] for partition, span in spans.items()}
    placed = {(key, partition) for partition, messages in client.read(topic, latest) for key in messages.keys if key}
    if not placed:
        return preferred
    keys, places = zip(*placed, strict=True)
    return hash_that_explains(keys, places, partitions, preferred)
