"""A worker's part in the detour: whether to take it, what to send into it, and what to serve from it."""

import time
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from metercast.consumers.messages.decoder import Decoded, Decoder
from metercast.consumers.worker.partitions import Partitions
from metercast.consumers.worker.routing.forwarding import letters_by_home
from metercast.consumers.worker.routing.homes import Homes, settle_homes
from metercast.consumers.worker.routing.inbox import EVERYTHING, Delivery, Inbox
from metercast.consumers.worker.routing.mail import Bundle, Mail, Marks, addressed, fitted
from metercast.consumers.worker.routing.mailbox import committed_note, read_mail, status_in
from metercast.consumers.worker.routing.route import Route
from metercast.consumers.worker.routing.scouting import unread_meters
from metercast.consumers.worker.routing.sources import MOST_AHEAD, Sources
from metercast.stream.state.detour import Detour
from metercast.stream.transport.interface import Outgoing

MIXED_FOR_S = 26 * 3600  # after a stray, which outlasts the pause between a head-end's daily deliveries
COLLECT_S = 0.2  # between looks for mail while the feed is mixed
BEHIND_S = 10  # A home with a message that has waited longer is not swept.
MOST_SERVED_BYTES = 16 << 20  # of messages in one transaction, which has to end in time
# Beyond this, a worker reads no more mail, and serves what it has without waiting for slower sources.
MOST_WAITING_BYTES = 256 << 20


class Forwarded(NamedTuple):
    bundles: Outgoing
    strays: int  # messages that lay outside their home


class Exchange(NamedTuple):
    """One transaction's worth of what the detour asks of a worker."""

    deliveries: dict[int, Delivery]  # by home
    marks: Outgoing
    partitions: set[int]  # whose status is to be stored


class Router:
    """It runs ahead of what is committed. A failed transaction is followed by an assignment, and so by a new router."""

    def __init__(self, route: Route, partitions: Partitions, decoder: Decoder) -> None:
        self._route = route
        self._client = route.client
        self._detour_topic = route.kafka.detour_topic
        self._partitions = partitions
        self._decoder = decoder
        self._sources = Sources(route.client, partitions, route.topic)
        self._inboxes: dict[int, Inbox] = {}
        self._with_unread_mail: set[int] = set()
        self._has_scouted = False
        self._stray_at = 0.0
        self._asked_at = 0.0
        self._next_collection_at = 0.0
        self._clock_lag_s = 0.0

    @property
    def waiting_count(self) -> int:
        """The messages that have been forwarded to this worker's homes, and not yet served."""
        return sum(int(inbox.waiting_counts.sum()) for inbox in self._inboxes.values())

    # Sending

    def forward(self, batches: Mapping[int, Decoded]) -> Forwarded | None:
        """Pack the polled messages for their homes, or return None if they can be served where they lie."""
        batches = {source: batch for source, batch in batches.items() if len(batch.sources)}
        if self._route.partition_count == 1 or not batches:
            return None
        self._open_inboxes()
        homes = self._scouted_homes(batches)
        homes_by_source = {source: homes.of(batch.readings.meter_ids) for source, batch in batches.items()}
        now = self._now()
        if any((places != source).any() for source, places in homes_by_source.items()):
            self._stray_at = now
        if not (self._is_mixed() or self.waiting_count or self._with_unread_mail):
            return None

        mail: list[tuple[int, Mail]] = []
        strays = 0
        for source, batch in batches.items():
            for home, letters in letters_by_home(batch, homes_by_source[source]):
                bundle = Bundle.of(letters, source, now, self._stray_at)
                mail += ((home, item) for item in fitted(bundle, self._route.detour_room))
                strays += len(letters.offsets) if home != source else 0
            self._sources.forwarded(source, batch.messages.timestamps)
        if strays:
            self._route.advise_once()
        self._asked_at = now
        self._with_unread_mail |= self._inboxes.keys() & {home for home, _ in mail}
        return Forwarded(addressed(self._detour_topic, mail), strays)

    def _scouted_homes(self, batches: Mapping[int, Decoded]) -> Homes:
        """Return the homes. The first time, look for strays in all that the group has yet to read."""
        route = self._route
        if route.homes and (self._has_scouted or self._is_mixed()):
            return route.homes
        self._has_scouted = True
        sample = [(source, batch.readings.meter_ids) for source, batch in batches.items()]
        sample += unread_meters(self._client, route.topic, route.partition_count, self._decoder)
        if route.homes is None:
            route.homes = settle_homes(self._client, route.kafka, Homes.fitting(route.partition_count, sample))
        if any((route.homes.of(meter_ids) != partition).any() for partition, meter_ids in sample):
            self._stray_at = self._now()
        self._read_mail()  # Another worker may have forwarded its strays before the sample was taken.
        return route.homes

    # Receiving

    def collect(self) -> None:
        """Read the mail of this worker's homes."""
        self._open_inboxes()
        self._read_mail()

    def exchange(self) -> Exchange | None:
        """Take the messages that are due and the marks that have moved. Return None if there is nothing to commit."""
        self._open_inboxes()
        if self._with_unread_mail or (self._is_mixed() and self._now() >= self._next_collection_at):
            self._read_mail()
        if not (self._stray_at or self.waiting_count):
            return None
        deliveries = self._take_due()
        self._sources.pace(self._inboxes)
        moved = self._sources.new_marks(self._inboxes, self._asked_at, self._now()) if self._is_mixed() else {}
        marks = Marks(moved, self._asked_at, self._stray_at)
        mail = [(home, marks) for home in range(self._route.partition_count)] if moved else []
        # A commit has to name some partition, since that is what fences a worker that has been replaced.
        partitions = set(deliveries) or set(list(moved)[:1]) or self._with_only_marks_to_store()
        return Exchange(deliveries, addressed(self._detour_topic, mail), partitions) if partitions else None

    def take_erasures(self, home: int, purge_before: int) -> list[str] | None:
        return self._inboxes[home].take_erasures(purge_before)

    def status(self, home: int) -> Detour:
        """Return the status to store with the home's next transaction."""
        if home not in self._inboxes:
            return self._partitions.serving[home].ledger.status.detour
        return msgspec.structs.replace(self._inboxes[home].status(), stray_at=self._stray_at)

    def homes_behind(self) -> list[int]:
        """Return the homes that have yet to be served a backlog."""
        if not self._is_mixed():
            return []
        return [home for home, inbox in self._inboxes.items() if inbox.is_behind(self._now(), BEHIND_S)]

    def is_drained(self) -> bool:
        """True if every home in the group has committed all its mail, so that this worker leaves nothing unserved."""
        if not self._is_mixed():
            return not self._with_unread_mail
        if self.homes_behind():
            return False
        route = self._route
        stored = self._client.offsets(self._detour_topic, range(route.partition_count))
        return all(
            committed_note(self._client, route.topic, home, route.detour).next_offset >= span.stop
            for home, span in stored.items()
            if span
        )

    def _open_inboxes(self) -> None:
        """Start on the mail of the partitions that have been taken over."""
        new = self._partitions.serving.keys() - self._inboxes.keys()
        for home in new:
            stored = status_in(self._route.detour, self._partitions.serving[home].ledger.status.detour)
            self._note(stored.stray_at, asked_at=self._now())
            self._inboxes[home] = Inbox(stored, self._route.partition_count, self._asked_at)
        if new:
            self._read_mail()
            if self.waiting_count and not self._is_mixed():  # The workers were stopped for long, amid a detour.
                self._stray_at = self._now()

    def _read_mail(self) -> None:
        # While the feed is mixed, other workers' open transactions are not waited for. Once it no longer is, nothing
        # may be left unread, or a message that is served where it lies would overtake it.
        stored = self._client.offsets(self._detour_topic, self._inboxes, readable=self._is_mixed())
        wanted = {} if self._is_full() else stored
        for mail in read_mail(self._client, self._detour_topic, self._inboxes, wanted, self._now()):
            if isinstance(mail, Bundle | Marks):
                self._note(mail.stray_at, mail.sent_at if isinstance(mail, Bundle) else mail.asked_at)
        self._with_unread_mail = {home for home, span in stored.items() if self._inboxes[home].position < span.stop}
        self._next_collection_at = self._now() + COLLECT_S

    def _take_due(self) -> dict[int, Delivery]:
        """Take about one transaction's messages, first from the homes where most are waiting."""
        inboxes = self._inboxes
        keeps_order = self._is_mixed() and not self._is_full()
        # A cut by timestamp may fall inside a burst, so it is made only in a backlog.
        trusts_timestamps = self.waiting_count >= MOST_AHEAD
        room = self._route.max_messages
        room_bytes = MOST_SERVED_BYTES
        deliveries = {}
        for home in sorted(inboxes, key=lambda home: -inboxes[home].waiting_counts.sum()):
            is_half_full = 2 * room <= self._route.max_messages or 2 * room_bytes <= MOST_SERVED_BYTES
            if is_half_full or not inboxes[home].waiting_bytes:
                break
            until_ms = inboxes[home].due_until(self._now(), trusts_timestamps) if keeps_order else EVERYTHING
            if delivery := inboxes[home].take(until_ms, room, room_bytes):
                deliveries[home] = delivery
                room -= len(delivery.sources)
                room_bytes -= sum(delivery.letters.messages.sizes)
        return deliveries

    def _is_full(self) -> bool:
        return sum(inbox.waiting_bytes for inbox in self._inboxes.values()) > MOST_WAITING_BYTES

    def _with_only_marks_to_store(self) -> set[int]:
        """Return the homes that have read on and hold nothing. Storing that shows the others that they are done."""
        return {
            home
            for home, inbox in self._inboxes.items()
            if not inbox.waiting_bytes
            and self.status(home).next_offset != self._partitions.serving[home].ledger.status.detour.next_offset
        }

    # The group's time

    def _note(self, stray_at: float, asked_at: float) -> None:
        self._stray_at = max(self._stray_at, stray_at)
        self._asked_at = max(self._asked_at, asked_at)
        self._clock_lag_s += max(self._asked_at - self._now(), 0)

    def _now(self) -> float:
        """Return the wall clock, put forward to the fastest worker's, so that nobody waits for a slow one."""
        return time.time() + self._clock_lag_s

    def _is_mixed(self) -> bool:
        return self._now() < self._stray_at + MIXED_FOR_S
