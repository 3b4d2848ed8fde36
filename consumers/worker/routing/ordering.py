"""The order in which a home serves what several sources have sent it."""

import numpy as np

from metercast.consumers.worker.routing.mail import Letters
from metercast.stream.arrays import Ints

BURST_MS = 60_000  # Messages that are written closer together than this may have overtaken each other.


def serving_order(letters: Letters, sources: Ints, timestamps: Ints) -> Ints:
    """Return the indices of the letters in the order to serve them. Each source's are given in its own order.

    A meter with one source keeps that order. Any other is served in the order of writing, but within a burst in the
    order of its readings, since Kafka's timestamps are too coarse for that and come from several clocks.
    """
    codes = {meter_id: code for code, meter_id in enumerate(dict.fromkeys(letters.meter_ids))}
    meters = np.array([codes[meter_id] for meter_id in letters.meter_ids], int)
    some_source = np.zeros(len(codes), int)
    some_source[meters] = sources
    is_split = np.isin(meters, meters[sources != some_source[meters]])

    split = np.flatnonzero(is_split)
    as_written = split[np.lexsort([timestamps[split], meters[split]])]
    begins_meter = np.diff(meters[as_written], prepend=-1) != 0
    follows_a_pause = np.diff(timestamps[as_written], prepend=0) > BURST_MS
    bursts = (begins_meter | follows_a_pause).cumsum()
    merged = as_written[np.lexsort([np.array(letters.starts)[as_written], bursts])]
    return np.concatenate([np.flatnonzero(~is_split), merged])
