"""One partition's state as records of a compacted topic: a snapshot, then a patch for each transaction.

A key is `KIND.NUMBER.PART.PARTS`, since a patch is cut into parts that fit a message. Once the patches outweigh the
snapshot, a new snapshot is written along with a tombstone for every earlier key.
"""

from itertools import groupby
from typing import NamedTuple

from stream.errors import InputError
from stream.patches import Changes, apply_patch, snapshot
from stream.store import MeterStore

PART_BYTES = 512 * 1024
SMALLEST_BUDGET_BYTES = 1 << 20  # patches may reach this size however small the snapshot

Entry = tuple[bytes, bytes | None]  # key and value


class _Key(NamedTuple):
    number: int
    part: int
    parts: int
    kind: str

    def encode(self) -> bytes:
        return f"{self.kind}.{self.number}.{self.part}.{self.parts}".encode()

    @classmethod
    def decode(cls, key: bytes) -> "_Key":
        kind, number, part, parts = key.decode().split(".")
        return cls(int(number), int(part), int(parts), kind)


class Journal:
    def __init__(self, meaning: dict[str, str | int]) -> None:
        self.store = MeterStore()
        self.next_offset: int | None = None  # on the readings topic
        self._meaning = meaning
        self._keys: list[_Key] = []
        self._budget_bytes = 0  # what patches may still take before the next snapshot

    def record(self, changes: Changes, next_offset: int) -> list[Entry]:
        """The entries to commit with the work that made these changes."""
        number, self.next_offset = self._keys[-1].number + 1 if self._keys else 0, next_offset
        tombstones: list[Entry] = []
        if self._budget_bytes > 0:
            kind, encoded = "patch", changes.patch(self._meaning, next_offset)
        else:
            kind, encoded = "snapshot", snapshot(self.store, self._meaning, next_offset)
            tombstones, self._keys = [(key.encode(), None) for key in self._keys], []
        parts = [encoded[start : start + PART_BYTES] for start in range(0, len(encoded), PART_BYTES)]
        keys = [_Key(number, part, len(parts), kind) for part in range(len(parts))]
        self._note(keys, len(encoded))
        return [(key.encode(), part) for key, part in zip(keys, parts, strict=True)] + tombstones

    def restore(self, live: dict[bytes, bytes]) -> None:
        """Rebuild the store from the keys that no tombstone has removed."""
        damaged = InputError("the state topic is incomplete or was not written by metercast; use a new kafka.group_id")
        try:
            all_keys = sorted(map(_Key.decode, live))
        except ValueError:
            raise damaged from None
        for number, group in groupby(all_keys, lambda key: key.number):
            keys = list(group)
            follows = number == self._keys[-1].number + 1 if self._keys else keys[0].kind == "snapshot"
            if not follows or len(keys) != keys[0].parts:
                raise damaged
            encoded = b"".join(live[key.encode()] for key in keys)
            self.next_offset = apply_patch(self.store, encoded, self._meaning)
            self._note(keys, len(encoded))

    def _note(self, keys: list[_Key], size: int) -> None:
        self._keys += keys
        is_snapshot = keys[0].kind == "snapshot"
        self._budget_bytes = max(size, SMALLEST_BUDGET_BYTES) if is_snapshot else self._budget_bytes - size
