"""Table rows as JSON messages keyed by meter."""

import pyarrow as pa

from metercast.producers.records import json_rows
from metercast.stream.errors import InputError
from metercast.stream.transport.clients import ensure_topic
from metercast.stream.transport.interface import Client, Outgoing
from metercast.stream.transport.partitioning import Partitioner
from metercast.stream.transport.settings import TopicSettings

SAMPLE_MESSAGES = 200  # from each partition, to tell which hash placed them


def keyed_messages(table: pa.Table, topic: str, partitioner: Partitioner) -> Outgoing:
    meters = table["meter_id"].combine_chunks().dictionary_encode()
    keys = meters.dictionary.cast(pa.binary()).to_pylist()
    codes = meters.indices.to_numpy()
    partitions = partitioner.places(keys)[codes].tolist()
    return Outgoing(topic, partitions, list(map(keys.__getitem__, codes.tolist())), json_rows(table))


def readings_partitioner(
    client: Client, topics: TopicSettings, preferred: str | None = None, first: int = 0
) -> Partitioner:
    """By the hash that the topic uses, as its partitions from `first` on show it. A meter must keep to one."""
    partitioner = Partitioner(ensure_topic(client, topics.readings, topics.partitions), preferred)
    spans = client.offsets(topics.readings, range(first, partitioner.partitions)) if topics.check_keys else {}
    latest = {partition: span[-SAMPLE_MESSAGES:] for partition, span in spans.items()}
    for partition, messages in client.read(topics.readings, latest):
        if not partitioner.explains(filter(None, set(messages.keys)), partition):
            raise InputError(
                f"no known hash explains where the keys of {topics.readings} lie, so new readings could miss "
                "their meter's partition; publish into a new topic"
            )
    return partitioner
