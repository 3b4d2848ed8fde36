"""How far a partition has come with what the group's detour topic holds for it: forwarded messages and erasures."""

from typing import NamedTuple

import msgspec


class Cursor(NamedTuple):
    """A source's bundles before this offset have been served, and so many messages of the one at it."""

    offset: int
    served: int


class Detour(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its offsets are those of the partition with the same number in the detour topic."""

    topic_id: str = ""
    next_offset: int = 0  # of the first record that is still needed
    cursors: dict[int, Cursor] = {}  # by source, where they are past that offset
    stray_at: float = 0  # when the group last met a message outside its meter's home
    erased_until: int = 0  # The meters of the requests before this offset have left the store,
    purged_until: int = 0  # and those before this one are known to have left the state topic too.
    purge_before: int = 0  # State records before this number may hold an erased meter.
