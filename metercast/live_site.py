"""The site of a running service, which follows its meters table."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from metercast.inputs import site_of
from metercast.monitoring.instruments import Instruments
from metercast.reporter import Reporter
from metercast.settings import Settings
from metercast.stream.errors import InputError
from metercast.stream.site import Meter
from metercast.watching import Watch

log = logging.getLogger(__name__)

CUT_SHORT_METERS = 2  # A table that has shrunk and lacks this many of its last meters looks unfinished.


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
            _check_whole(path, self.site.meters, site.meters, self._ended_its_line and not ends_its_line)
            site.weather.restore(self.site.weather.contents())
        except Exception as error:  # Whatever a parser makes of half a file, the service goes on.
            self._refusals.inc()
            log.error("keeping the meters table in use, as the new one is refused: %s", error)
            return False
        self.site = site
        self._ended_its_line = ends_its_line
        log.info("the meters table was read again, and lists %s meters", f"{len(site.meters):,}")
        return True


def _check_whole(path: Path, old: Mapping[str, Meter], new: Mapping[str, Meter], has_lost_line_end: bool) -> None:
    """Raise InputError if the new table looks like the start of one. The start of a CSV file is itself valid."""
    last_ids = list(old)[-CUT_SHORT_METERS:]
    if len(new) < len(old) and not any(meter_id in new for meter_id in last_ids):
        problem = f"it lacks the last meters, such as {last_ids[-1]!r}"
        raise InputError(f"{path}: it looks cut short, as {problem}; write it again, or restart if that is meant")
    if has_lost_line_end and old and new.get(last_ids[-1]) != old[last_ids[-1]]:
        raise InputError(f"{path}: it looks cut short within its last row; end that with a line break")


def _ends_its_line(path: Path) -> bool:
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 1, 0))
        return file.read() in (b"\n", b"\r")
