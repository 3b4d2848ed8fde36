"""How far a worker is behind its input."""

from collections.abc import Callable, Collection, Mapping


class Backlog:
    """The result of the latest measurement."""

    def __init__(self) -> None:
        self.lag = 0  # offsets not yet read
        self.behind: list[int] = []  # the partitions that have some
        self.caught_up: list[int] = []  # the partitions that are ready for upkeep; each is removed when that is done
        self._last_ends: Mapping[int, int] = {}

    def measure(self, ends: Mapping[int, int], position: Callable[[int], int]) -> None:
        """Compare each partition's end offset with the worker's position in it."""
        self.lag = 0
        self.behind = []
        self.caught_up = []
        for partition, end in ends.items():
            reached = position(partition)
            if reached < end:
                self.lag += end - reached
                self.behind.append(partition)
            # A live feed is never quite read, so a partition has caught up once it is past where it ended last time.
            if reached >= min(end, self._last_ends.get(partition, end)):
                self.caught_up.append(partition)
        self._last_ends = ends

    def add_detour(self, waiting: int, behind: Collection[int]) -> None:
        """Add the forwarded messages that wait to be served, and the homes that are behind with them."""
        self.lag += waiting
        self.behind = list({*self.behind, *behind})
        self.caught_up = [partition for partition in self.caught_up if partition not in behind]
