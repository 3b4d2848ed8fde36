"""The files and times that commands are given."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from metercast.cli.console import note, progress_bar
from metercast.consumers.files.recording import Recording, read_files
from metercast.consumers.files.site_tables import read_meters, read_weather
from metercast.consumers.files.timeline import NO_INTERVAL
from metercast.settings import Settings
from metercast.stream.errors import InputError
from metercast.stream.readings import EARLIEST_START, LATEST_START
from metercast.stream.site import Site


def site_of(settings: Settings) -> Site:
    site = Site(settings, read_meters(settings.meters_table, settings) if settings.meters_table else None)
    if settings.stamp_timezone is None and {meter.timezone for meter in site.meters.values()} - {
        None,
        settings.timezone,
    }:
        note("stamps without an offset are read in --timezone, whatever zone the meters table gives")
    if settings.weather_file:
        read_weather(settings.weather_file, site, settings)
    return site


@contextmanager
def recording_of(paths: Sequence[Path], settings: Settings, site: Site) -> Iterator[Recording]:
    with ExitStack() as stack:
        with progress_bar("reading", 1) as update:
            files = read_files(
                paths, settings, site.meters, settings.limits.meters, lambda share: update(completed=share)
            )
            recording = stack.enter_context(files)
        note(f"{recording.count:,} readings of {len(recording.meter_ids):,} meters; {calendar_note(settings)}")
        if recording.left_out:
            note(f"{recording.left_out:,} more readings were left out: {NO_INTERVAL}")
        yield recording


def calendar_note(settings: Settings) -> str:
    return f"calendar in {settings.timezone or 'UTC (set --timezone for local time)'}"


def check_not_input(output: Path, paths: Sequence[Path]) -> None:
    if output.resolve() in [path.resolve() for path in paths]:
        raise InputError(f"{output}: this is also an input; choose another name")


def parse_time(text: str | None, flag: str, settings: Settings) -> int | None:
    """Seconds since 1970. A time without an offset is on the calendar's clock."""
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{flag}: {text!r} is not a time such as 2026-03-01 or 2026-03-01T17:00Z") from None
    seconds = moment.replace(tzinfo=moment.tzinfo or ZoneInfo(settings.timezone or "UTC")).timestamp()
    return int(min(max(seconds, EARLIEST_START), LATEST_START))


def format_time(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
