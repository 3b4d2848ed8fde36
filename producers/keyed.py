"""Table rows as JSON messages keyed by meter."""

import pyarrow as pa

from metercast.producers.records import json_rows
from metercast.stream.errors import InputError
from metercast.stream.transport.clients import ensure_topic
from metercast.stream.transport.interface import Client, Outgoing
from metercast.stream.transport.partitioning import Partitioner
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


def readings_partitioner(
    client: Client, topics: TopicSettings, preferred: str | None = None, first: int = 0
) -> Partitioner:
    """Return a partitioner with the hash that the readings topic uses, since a meter must keep to one partition.

    The hash is told from the latest keys in the partitions from `first` on.
    """
    partitioner = Partitioner(ensure_topic(client, topics.readings, topics.partitions), preferred)
    spans = client.offsets(topics.readings, range(first, partitioner.partitions)) if topics.check_keys else {}
    latest = {partition: span[-SAMPLE_MESSAGES:] for partition, span in spans.items()}
    for partition, messages in client.read(topics.readings, latest):
        keys = {key for key in messages.keys if key}
        if not partitioner.explains(keys, partition):
            raise InputError(
                f"no known hash explains where the keys of {topics.readings} lie, so new readings could miss "
                "their meter's partition; publish into a new topic"
            )
    return partitioner
