"""Which of a table's columns make its stamps, which edge of an interval they mark, and on which clock."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from metercast.consumers.files.tables.picker import Picker
from metercast.consumers.files.tables.stamps import (
    DAY_S,
    has_offset,
    has_time,
    is_range,
    looks_like_date,
    seconds_of_day,
    zone_offsets,
)
from metercast.consumers.settings import FileSettings
from metercast.stream.calendar import HOUR

_TIME_WORDS = {"timestamp", "time", "datetime", "date", "start", "end", "ts", "ds", "epoch"}
_HOUR_WORDS = {"hour", "hr", "he", "hora", "heure", "stunde", "uur", "ora"}
_START = re.compile(r"(start|begin)\w*|from|von|van|d[eé]but")
_END = re.compile(r"end(e|ing|time|date|datum)?|to|until|bis|tot|fin|he")
_ZONE_NAME = re.compile(r"\b(time ?zone|zeitzone|tz|(utc|gmt) offset)\b")
_OFFSET = re.compile(r"(utc|gmt)?[+-](\d\d?(:\d\d)?|\d{4})")
_PERIODS_S = {46: 1800, 48: 1800, 50: 1800, 92: 900, 96: 900, 100: 900, 288: 300}  # by a day's count


@dataclass
class Times:
    places: list[int]  # joined into one stamp
    zone: int | None = None  # the place of abbreviations or offsets
    edge: str = "start"
    is_utc: bool = False
    period_s: int = 0  # where the second column numbers the day's intervals from 1
    is_hhmm: bool = False  # the second column has 1715 for 17:15
    has_minutes: bool = False  # the second and third columns have 17 and 15
    midnight_is_24: bool = False


def choose_times(picker: Picker, settings: FileSettings, is_date: bool) -> Times:
    places = picker.named("--time-column", settings.time_column)
    places = _with_start(picker, places, settings) if places else _found(picker, settings, is_date)
    times = Times(places)
    last = places[-1]
    if len(places) == 2 and picker.holds(last, str.isdigit):
        numbers = [int(cell) for cell in picker.cells[last] if cell.isdecimal()]
        times.is_hhmm = max(numbers) >= 100 and all(number % 100 < 60 for number in numbers)
        if "period" in picker.words[last] and min(numbers) > 0 and not times.is_hhmm:
            times.period_s = settings.interval_s or _PERIODS_S.get(max(numbers), 0)
            if not times.period_s:
                raise picker.error(f"{picker.names[last]!r} numbers intervals; pass their length with --interval")
    if len(places) == 3 and picker.holds(places[0], looks_like_date):
        times.has_minutes = all(picker.holds(place, str.isdigit) for place in places[1:])
    # A start is used whatever --stamp says, since an end may be a minute short or bear the wrong date.
    if not (is_date or times.period_s or _edge(picker, last) == "start" or picker.holds(last, is_range)):
        times.edge = settings.stamp
        if "stamp" not in settings.model_fields_set and _edge(picker, last) == "end":
            raise picker.error(f"{picker.names[last]!r} seems to end its intervals; pass --stamp end")
    times.midnight_is_24 = times.edge == "end" and len(places) == 2 and _midnight_ends_its_date(picker, *places)
    if not any(picker.holds(place, has_offset) for place in places):
        times.zone = _zone(picker, settings)
        times.is_utc = settings.stamp_timezone is None and any(_says_utc(picker, place) for place in places)
    return times


def intervals_of_a_day(picker: Picker) -> tuple[list[int], int]:
    """Headers that are times of day, or count its hours or intervals. The autumn's long day may add an hour."""
    clocks = {place: seconds_of_day(picker.names[place]) for place in picker.free}
    labels = {place: float(seconds) for place, seconds in clocks.items() if seconds is not None}
    if not (is_clock := len(labels) >= 23):
        pattern = re.compile(r"[^\d]{0,12}?(\d{1,4}(?:\.\d+)?)(?:\D{0,8})")
        labels = {place: float(match[1]) for place in picker.free if (match := pattern.fullmatch(picker.names[place]))}
    cells = (cell for row in picker.table.sample[:5] for cell in row)
    if len(labels) < 24 or any(":" in cell and _is_within_a_day(cell) for cell in cells):
        return [], 0
    per_hour = len(labels) // (25 if len(labels) % 24 else 24)
    numbers = np.array(list(labels.values()))
    steps = np.diff(numbers) % DAY_S
    is_even = np.allclose(steps, steps[0], atol=0.02) and numbers[0] <= max(steps[0], 1)
    is_whole = not HOUR % per_hour and len(labels) in (24 * per_hour, 25 * per_hour)
    if is_even and is_whole and (not is_clock or steps[0] * per_hour == HOUR):
        return picker.use(list(labels)), HOUR // per_hour
    if is_clock:
        problem = "its headers are times, but not those of one whole day in order"
        raise picker.error(f"{problem}; name them with --value-column")
    return [], 0


def _found(picker: Picker, settings: FileSettings, is_date: bool) -> list[int]:
    def by_edge(places: list[int]) -> list[int]:
        """Of a start and an end, the start, unless a register was read at the end."""
        wants_end = settings.cumulative and settings.stamp == "end"
        fitting = [place for place in places if (_edge(picker, place) == "end") == wants_end]
        return fitting if len(places) == 2 and len(fitting) == 1 else places

    dates = [place for place in picker.mostly(looks_like_date) if _is_time(picker, place)]
    dates = picker.called(["timestamp"].__eq__) or dates or picker.called(_TIME_WORDS.intersection)
    (date,) = picker.one("--time-column", by_edge(dates))
    if is_date or any(map(_is_within_a_day, picker.cells[date])) or not any(map(looks_like_date, picker.cells[date])):
        return [date]
    counts = picker.called(lambda words: _HOUR_WORDS & {*words} or words[-1:] in (["period"], ["time"]))
    clocks = picker.mostly(_is_clock)
    if not (clocks := clocks or [place for place in counts if picker.holds(place, str.isdigit)]):
        return [date]
    return [date, *picker.one("--time-column, once for the date and once for the time", by_edge(clocks))]


def _with_start(picker: Picker, places: list[int], settings: FileSettings) -> list[int]:
    """A named time of day that ends its interval gives way to the start beside it."""
    starts = [place for place in picker.mostly(_is_clock) if _edge(picker, place) == "start"]
    is_end = [_edge(picker, place) == "end" for place in places] == [False, True]
    return [places[0], *picker.use(starts)] if is_end and len(starts) == 1 and not settings.cumulative else places


def _is_clock(cell: str) -> bool:
    return seconds_of_day(cell) is not None


def _is_time(picker: Picker, place: int) -> bool:
    """A long number may as well be an id."""
    is_number = picker.cells[place][0].replace(".", "", 1).isdigit()
    return not is_number or bool(_TIME_WORDS.intersection(picker.words[place])) or picker.table.header.line is None


def _is_within_a_day(cell: str) -> bool:
    return has_time(cell) and not re.search(r"[ T]0?0:00(:00(\.0+)?)?$", cell)


def _edge(picker: Picker, place: int) -> str | None:
    starts, ends = (any(map(pattern.fullmatch, picker.words[place])) for pattern in (_START, _END))
    return "end" if ends else "start" if starts else None


def _midnight_ends_its_date(picker: Picker, date: int, clock: int) -> bool:
    """Whether the first 00:00 lies next to the last hour of its own date."""
    stamps = [key for key, _ in groupby((row[date], seconds_of_day(row[clock])) for row in picker.table.sample)]
    for index, (day, seconds) in enumerate(stamps):
        if seconds == 0:
            near = stamps[max(index - 1, 0) : index + 2]
            return any(other == day and (at or 0) >= DAY_S - HOUR for other, at in near)
    return False


def _says_utc(picker: Picker, place: int) -> bool:
    if not {"utc", "gmt"} & {*picker.words[place]}:
        return False
    if re.search(r"(utc|gmt) ?([+-] ?0?[1-9]|/ ?bst)", picker.names[place].lower()):
        advice = "pass it as --stamp-timezone, such as Europe/Berlin, or Etc/GMT-1 for UTC+1 all year"
        raise picker.error(f"{picker.names[place]!r} names a zone; {advice}")
    return True


def _zone(picker: Picker, settings: FileSettings) -> int | None:
    """A column such as EDT or EST tells the autumn's two hours apart. One just called `zone` may be a region."""
    known = zone_offsets(settings.stamp_zone)
    for place in picker.called(lambda words: "zone" in words or _ZONE_NAME.search(" ".join(words))):
        odd = [cell for cell in picker.cells[place] if not (cell.lower() in known or _OFFSET.fullmatch(cell.lower()))]
        if picker.cells[place] and not odd:
            return picker.use([place])[0]
        if _ZONE_NAME.search(" ".join(picker.words[place])):
            picker.use([place])
            if settings.stamp_timezone is None and (odd := [cell for cell in odd if cell != settings.timezone]):
                problem = f"{picker.names[place]} is {odd[0][:40]!r}, which does not fit --timezone"
                raise picker.error(f"{problem}; name the stamps' zone with --stamp-timezone")
    return None
