"""Looking ahead into a backlog, to see whether its meters lie in their homes.

A home that served its own backlog before another partition's strays turned up would get those too late.
"""

from collections.abc import Iterator

from metercast.consumers.messages.decoder import Decoder
from metercast.consumers.offsets import read_some
from metercast.consumers.worker.restore import ASK_S
from metercast.stream.transport.interface import Client

SAMPLE_MESSAGES = 48_000  # A backlog that is spread evenly is read whole up to this size.
SLICES = 3  # Of a longer one, these are read in each partition: at its start, in its middle and at its end.
SLICE_BYTES = 16 << 20  # over all partitions
HURRIED_ASK_S = 0.1


def unread_meters(client: Client, topic: str, partitions: int, decoder: Decoder) -> Iterator[tuple[int, list[str]]]:
    """Yield partitions with the meters in a sample of the messages that the group has yet to read there."""
    unread = _unread_spans(client, topic, partitions)
    if not unread:
        return
    size = max(SAMPLE_MESSAGES // (SLICES * len(unread)), 1)
    for number in range(SLICES):
        spans = {partition: _slice(span, number, size) for partition, span in unread.items()}
        for partition, messages in read_some(client, topic, spans, SLICE_BYTES // len(unread)):
            yield partition, list(decoder.decode(partition, messages).readings.meter_ids)


def _unread_spans(client: Client, topic: str, partitions: int) -> dict[int, range]:
    unread = {}
    patience_s: float = ASK_S
    for partition, span in client.offsets(topic, range(partitions), readable=True).items():
        try:
            commit = client.committed(topic, partition, patience_s) if span else None
        except TimeoutError:
            # Its owner is in a transaction, and will tell of any stray itself. A dead one may have held many more.
            patience_s = HURRIED_ASK_S
            continue
        unread[partition] = range(max(commit.offset if commit else 0, span.start), span.stop)
    return {partition: span for partition, span in unread.items() if span}


def _slice(span: range, number: int, size: int) -> range:
    if len(span) <= SLICES * size:
        return span if number == 0 else range(0)
    first = number * (len(span) - size) // (SLICES - 1)
    return span[first : first + size]
