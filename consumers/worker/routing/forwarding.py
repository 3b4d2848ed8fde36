"""Packing a poll's messages for their homes."""

from collections.abc import Iterator

import numpy as np

from metercast.consumers.messages.decoder import Decoded
from metercast.consumers.worker.routing.mail import Letters
from metercast.producers.rejections import KEPT_BYTES
from metercast.stream.arrays import Ints


def letters_by_home(batch: Decoded, homes: Ints) -> Iterator[tuple[int, Letters]]:
    """Yield each home with its share of the usable messages. `homes` has that of each of the batch's meters."""
    indices, first_rows = np.unique(batch.sources, return_index=True)
    rows = batch.readings.rows[first_rows]
    for home in np.unique(homes).tolist():
        is_its = homes[rows["meter"]] == home
        keys, values, offsets, timestamps = batch.messages.take(indices[is_its].tolist())
        # Only a rejection shows a key, and one more byte than it keeps tells it that the key was cut.
        keys = [key and key[: KEPT_BYTES + 1] for key in keys]
        meter_ids = [batch.readings.meter_ids[meter] for meter in rows["meter"][is_its].tolist()]
        yield home, Letters(keys, values, offsets, timestamps, meter_ids, rows["start"][is_its].tolist())
