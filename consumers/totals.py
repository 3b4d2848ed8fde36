"""The totals service: all of the forecasts topic in, totals out.

One instance of a group is at work, and any other stands by. Totals, each feeder's calibration, and the offsets from
which the open hours can be read again commit in one transaction.
"""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from datetime import datetime

import msgspec
import numpy as np

from metercast.consumers.worker.restore import settled_commit
from metercast.producers.publisher import STATE_TOPIC_CONFIG, state_messages
from metercast.stream.arrays import Ints, Records
from metercast.stream.calendar import HOUR
from metercast.stream.errors import InputError
from metercast.stream.settings import MAX_HORIZON
from metercast.stream.site import Site
from metercast.stream.totals.book import FORECAST, Book, Members
from metercast.stream.totals.calibration import Feeder
from metercast.stream.totals.closing import Closer, Total
from metercast.stream.transport.clients import connect, ensure_topic
from metercast.stream.transport.interface import Client, Commit, Messages, Outgoing
from metercast.stream.transport.partitioning import Partitioner
from metercast.stream.transport.settings import KafkaSettings, TopicSettings

FORMAT = 1
POLL_S = 1
ROUND_MESSAGES = 200_000
_POSITION_KEY = b"position"
_FLEET_KEY = b"fleet"
_FEEDER_KEY = b"feeder:"


class _Position(msgspec.Struct):
    format: int
    offsets: dict[int, int] = {}


class _Forecast(msgspec.Struct, gc=False):
    meter_id: str
    target_start: datetime
    horizon: int
    kwh: float
    q10: float
    q90: float
    last_hour_kwh: float | None
    issued_at: datetime


def total_rounds(
    site: Site,
    kafka: KafkaSettings,
    topics: TopicSettings,
    deadline_s: float,
    until_idle: bool,
    clock: Callable[[], float] = time.time,
) -> Generator[Sequence[Total] | None, None, None]:
    """Yields the totals of each commit; none when all is read, and None while there is more or the group rebalances."""
    kafka = kafka.model_copy(update={"group_id": f"{kafka.group_id}.totals"})
    with closing(connect(kafka)) as client:
        ensure_topic(client, kafka.state_topic, 1, STATE_TOPIC_CONFIG)
        # Whoever is given the state topic's one partition does the work.
        with closing(client.subscribe(kafka.state_topic, 1)) as lock, closing(client.transactions()) as transactions:
            shift = None
            is_idle = True
            while True:
                poll = lock.poll(POLL_S if is_idle else 0)
                if poll.assignment is not None:
                    shift = _Shift(client, site, kafka, topics, deadline_s) if poll.assignment else None
                if poll.membership is None or shift is None:
                    yield None if poll.membership is None or until_idle else ()
                    continue
                now = clock()
                is_idle, watermark = shift.read(now)
                if totals := list(shift.closer.close(watermark, now, until_idle and is_idle)):
                    transactions.commit(shift.messages(totals), kafka.state_topic, {0: Commit(0)}, poll.membership)
                yield totals if totals or is_idle else None


class _Shift:
    """From one taking of the lock to its loss."""

    def __init__(
        self, client: Client, site: Site, kafka: KafkaSettings, topics: TopicSettings, deadline_s: float
    ) -> None:
        self._client = client
        self._site = site
        self._topics = topics
        self._state_topic = kafka.state_topic
        ensure_topic(client, topics.forecasts, topics.partitions)
        self._partitioner = Partitioner(ensure_topic(client, topics.totals, 1))
        settled_commit(client, kafka, kafka.state_topic, 0)
        batches = client.read(kafka.state_topic, client.offsets(kafka.state_topic, [0]))
        stored = {key: value or b"" for _, messages in batches for key, value in zip(*messages[:2], strict=True)}
        self._book = Book(Members(site.meters))
        self._offsets, feeders = _restored(stored, self._book.members.feeders, kafka.state_topic)
        self.closer = Closer(self._book, feeders, site.calendar, deadline_s)
        self.closer.forget()
        self._issued: dict[int, float] = {}  # of each partition's last forecast
        self._decode = msgspec.json.Decoder(_Forecast).decode

    def read(self, now: float) -> tuple[bool, float]:
        """Some more. Returns whether that was all, and the time before which every issued forecast has been read."""
        topic = self._topics.forecasts
        stored = self._client.offsets(topic, range(self._client.partition_count(topic)))
        unread = {number: span[max(self._offsets.get(number, 0) - span.start, 0) :] for number, span in stored.items()}
        spans = {number: span[: ROUND_MESSAGES // len(unread) + 1] for number, span in unread.items() if span}
        for partition, messages in self._client.read(topic, spans):
            offsets, forecasts = self._parsed(messages)
            if len(forecasts):
                self._book.add(partition, offsets, forecasts)
                self._issued[partition] = forecasts["issued"].max()
        self._offsets |= {number: span.stop for number, span in spans.items()}
        behind = [self._issued.get(number, 0) for number, span in spans.items() if span != unread[number]]
        return not behind, min(behind, default=now)

    def messages(self, totals: Sequence[Total]) -> list[Outgoing]:
        self.closer.forget()
        offsets = dict(self._offsets)
        for hour in self._book.hours.values():
            offsets |= {number: min(offset, offsets[number]) for number, offset in hour.first_offsets.items()}
        changed = {total.feeder for total in totals}
        names = self._book.members.feeders
        state = [
            (_key(name), feeder) for name, feeder in zip(names, self.closer.feeders, strict=True) if name in changed
        ]
        entries = [
            (key, msgspec.msgpack.encode(body)) for key, body in [*state, (_POSITION_KEY, _Position(FORMAT, offsets))]
        ]
        keys = [(total.feeder or "fleet").encode() for total in totals]
        values = list(map(msgspec.json.encode, totals))
        return [
            Outgoing(self._topics.totals, self._partitioner.places(keys).tolist(), keys, values),
            state_messages(self._state_topic, 0, entries),
        ]

    def _parsed(self, messages: Messages) -> tuple[Ints, Records]:
        try:
            records = list(map(self._decode, messages.values))  # type: ignore[arg-type]
        except (ValueError, TypeError) as error:
            raise InputError(f"{self._topics.forecasts} has a message that is no forecast: {error}") from None
        phase_s = self._site.calendar.phase_s
        forecasts = np.array(
            [
                (
                    0,
                    (r.target_start.timestamp() - phase_s) // HOUR,
                    r.horizon,
                    r.kwh,
                    r.q90 - r.q10,
                    r.last_hour_kwh,
                    r.issued_at.timestamp(),
                )
                for r in records
            ],
            FORECAST,
        )
        forecasts["row"] = self._book.members.rows_of([record.meter_id for record in records])
        # A meter on a wrong clock must not close a feeder's hours for years to come.
        is_sane = forecasts["hour"] * HOUR < forecasts["issued"] + 2 * (MAX_HORIZON + 1) * HOUR
        return np.array(messages.offsets)[is_sane], forecasts[is_sane]


def _key(feeder: str | None) -> bytes:
    return _FLEET_KEY if feeder is None else _FEEDER_KEY + feeder.encode()


def _restored(
    stored: Mapping[bytes | None, bytes], names: Sequence[str | None], topic: str
) -> tuple[dict[int, int], dict[str | None, Feeder]]:
    try:
        position = msgspec.msgpack.decode(stored[_POSITION_KEY], type=_Position) if stored else _Position(FORMAT)
        if position.format > FORMAT:
            raise InputError(f"{topic} has format {position.format} and this version reads {FORMAT}; upgrade metercast")
        feeders = {
            name: msgspec.msgpack.decode(stored[_key(name)], type=Feeder) for name in names if _key(name) in stored
        }
    except (KeyError, ValueError):
        raise InputError(f"{topic} was not written by `metercast totals`; use a new kafka.group_id") from None
    # A feeder that is new in the table starts where the fleet is.
    closed = feeders.get(None, Feeder()).closed
    return position.offsets, {name: feeders.get(name) or Feeder(closed) for name in names}
