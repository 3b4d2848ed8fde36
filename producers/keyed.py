"""Table rows as JSON messages keyed by meter."""

from itertools import repeat

import numpy as np
import pyarrow as pa

from producers.records import json_rows
from stream.transport.interface import Outgoing
from stream.transport.partitioning import Partitioner


def keyed_messages(table: pa.Table, topic: str, partitioner: Partitioner) -> list[Outgoing]:
    meters = table["meter_id"].combine_chunks().dictionary_encode()
    keys, codes = meters.dictionary.cast(pa.binary()).to_pylist(), meters.indices.to_numpy()
    partitions = np.array([partitioner.place(key) for key in keys], int)[codes].tolist()
    return list(map(Outgoing, repeat(topic), partitions, map(keys.__getitem__, codes.tolist()), json_rows(table)))
