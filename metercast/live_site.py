"""The site of a running service, which follows its meters table."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from itertools import takewhile
from pathlib import Path

from metercast.consumers.files.sources import sources_of
from metercast.consumers.files.tables.formats import is_plain_text
from metercast.inputs import site_of
from metercast.monitoring.instruments import Instruments
from metercast.reporter import Reporter
from metercast.settings import Settings
from metercast.stream.errors import InputError
from metercast.stream.site import Meter
from metercast.watching import Watch

log = logging.getLogger(__name__)

MOST_REMOVED_FROM_END = 100  # A writer that fails hardly ever stops at the end of a row, and this near the last.


class LiveSite:
    def __init__(
        self,
        settings: Settings,
        reporter: Reporter,
        instruments: Instruments,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """Read the meters table and the weather that the settings name. Raise InputError if they are wrong."""
        self._settings = settings
        self._files = [settings.meters_table] if settings.meters_table else []
        self._watch = Watch(self._files, clock)
        self._refusals = instruments.counter("refused_meters_tables", "New meters tables that were refused")
        self.site = site_of(settings, reporter)
        self._ended_its_line = all(map(_ends_its_line, self._files))
        self._doubted: Mapping[str, Meter] | None = None  # the last table, if it looked cut short

    def reload(self) -> bool:
        """Make `site` a new one if the table has changed, and return whether it is. A bad table changes nothing."""
        if not self._watch.has_changed(self._files):
            return False
        self._watch.note_reading(self._files)
        (path,) = self._files
        try:
            site = site_of(self._settings)
            ends_its_line = _ends_its_line(path)
            if self._watch.has_changed(self._files, settle_s=0):
                return False  # It is being written again.
            self._check_whole(path, site.meters, ends_its_line)
            site.weather.restore(self.site.weather.contents())
        except Exception as error:  # Whatever a parser makes of half a file, the service goes on.
            self._refusals.inc()
            log.error("keeping the meters table in use, as the new one is refused: %s", error)
            return False
        self.site = site
        self._ended_its_line = ends_its_line
        self._doubted = None
        log.info("the meters table was read again, and lists %s meters", f"{len(site.meters):,}")
        return True

    def _check_whole(self, path: Path, new: Mapping[str, Meter], ends_its_line: bool) -> None:
        """Raise InputError if the new table looks like the start of one, unless the same was written just before."""
        old = self.site.meters
        if old and not new:  # A failed query gives this every time, so a repeat confirms nothing.
            raise InputError(f"{path}: it lists no meters; restart if that is meant")
        if not old or new == self._doubted or not all(map(is_plain_text, sources_of(path))):
            return
        lost_count = _count_lost_from_end(old, new)
        last_id = list(new)[-1]
        is_last_row_changed = new[last_id] != old.get(last_id)
        may_be_cut = lost_count or (self._ended_its_line and last_id in old)
        if lost_count > MOST_REMOVED_FROM_END:
            sign = f"it lacks the last {lost_count:,} meters"
        elif may_be_cut and is_last_row_changed and not ends_its_line:
            sign = "its last row has changed, and has no line break"
        else:
            return
        self._doubted = new
        raise InputError(f"{path}: it looks cut short, as {sign}; if it is whole, save or touch it once more")


def _count_lost_from_end(old: Mapping[str, Meter], new: Mapping[str, Meter]) -> int:
    """Count the old table's last meters that the new one lacks. Unless it has shrunk, they are only renamed."""
    if len(new) >= len(old):
        return 0
    return len(list(takewhile(lambda meter_id: meter_id not in new, reversed(list(old)))))


def _ends_its_line(path: Path) -> bool:
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        return file.read() in (b"\n", b"\r")
