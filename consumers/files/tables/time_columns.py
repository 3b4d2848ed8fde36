"""Which of a table's columns make its stamps, which edge of an interval they mark, and on which clock."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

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

Edge = Literal["start", "end"]

_TIME_WORDS = {"timestamp", "time", "datetime", "date", "start", "end", "ts", "ds", "epoch"}
_HOUR_WORDS = {"hour", "hr", "he", "hora", "heure", "stunde", "uur", "ora"}
_START_WORD = re.compile(r"(start|begin)\w*|from|von|van|d[eé]but")
_END_WORD = re.compile(r"end(e|ing|time|date|datum)?|to|until|bis|tot|fin|he")
_ZONE_NAME = re.compile(r"\b(time ?zone|zeitzone|tz|(utc|gmt) offset)\b")
_OFFSET = re.compile(r"(utc|gmt)?[+-](\d\d?(:\d\d)?|\d{4})")
_SHIFTED_UTC = re.compile(r"(utc|gmt) ?([+-] ?0?[1-9]|/ ?bst)")  # such as UTC+1 or GMT/BST
_MIDNIGHT = re.compile(r"[ T]0?0:00(:00(\.0+)?)?$")
_NUMBERED_NAME = re.compile(r"[^\d]{0,12}?(\d{1,4}(?:\.\d+)?)(?:\D{0,8})")  # such as HE1, 0.5 or "Period 48"
_PERIOD_S_BY_COUNT = {46: 1800, 48: 1800, 50: 1800, 92: 900, 96: 900, 100: 900, 288: 300}  # by a day's periods


@dataclass
class TimeColumns:
    """The columns that are joined into each row's stamp, and how to read them."""

    places: list[int]
    zone: int | None = None  # the place of a column of abbreviations or offsets
    edge: Edge = "start"
    is_utc: bool = False
    period_s: int = 0  # a period's length, if the second column numbers the day's periods from 1
    is_hhmm: bool = False  # the second column has 1715 for 17:15
    has_minutes: bool = False  # the second and third columns have 17 and 15
    midnight_is_24: bool = False  # 00:00 is the end of its date, not the start


class DayColumns(NamedTuple):
    """The value columns of a table that has a row for each day."""

    places: list[int]
    interval_s: int


def pick_time_columns(picker: Picker, settings: FileSettings, has_row_per_day: bool) -> TimeColumns:
    if named := picker.pick_named("--time-column", settings.time_column):
        places = _prefer_start(picker, named, settings)
    else:
        places = _pick_unnamed(picker, settings, has_row_per_day)
    times = TimeColumns(places)

    if len(places) == 2 and picker.holds(places[1], str.isdigit):
        numbers = [int(cell) for cell in picker.cells[places[1]] if cell.isdecimal()]
        times.is_hhmm = max(numbers) >= 100 and all(number % 100 < 60 for number in numbers)
        if picker.mentions(places[1], {"period"}) and min(numbers) > 0 and not times.is_hhmm:
            times.period_s = _period_length(picker, places[1], max(numbers), settings)
    if len(places) == 3 and picker.holds(places[0], looks_like_date):
        times.has_minutes = all(picker.holds(place, str.isdigit) for place in places[1:])

    if not (has_row_per_day or times.period_s):
        times.edge = _choose_edge(picker, places[-1], settings)
    if times.edge == "end" and len(places) == 2:
        times.midnight_is_24 = _midnight_ends_its_date(picker, *places)

    if not any(picker.holds(place, has_offset) for place in places):
        times.zone = _pick_zone(picker, settings)
        times.is_utc = settings.stamp_timezone is None and any(_says_utc(picker, place) for place in places)
    return times


def pick_day_columns(picker: Picker) -> DayColumns | None:
    """Pick the columns whose names are the times of one day, or count its hours or intervals, if there are such."""
    labels = _times_in_names(picker)
    names_are_times = len(labels) >= 23
    if not names_are_times:
        labels = _numbers_in_names(picker)
    if len(labels) < 24 or _rows_have_times(picker):
        return None
    if interval_s := _interval_of_whole_day(labels.values(), names_are_times):
        return DayColumns(picker.pick(list(labels)), interval_s)
    if names_are_times:
        problem = "its headers are times, but not those of one whole day in order"
        raise picker.error(f"{problem}; name them with --value-column")
    return None


def _times_in_names(picker: Picker) -> dict[int, float]:
    """Return the seconds since midnight of each free column that is called by a time of day."""
    times = {place: seconds_of_day(picker.names[place]) for place in picker.free}
    return {place: float(seconds) for place, seconds in times.items() if seconds is not None}


def _numbers_in_names(picker: Picker) -> dict[int, float]:
    """Return the number of each free column that is called by one."""
    matches = {place: _NUMBERED_NAME.fullmatch(picker.names[place]) for place in picker.free}
    return {place: float(match[1]) for place, match in matches.items() if match}


def _rows_have_times(picker: Picker) -> bool:
    return any(":" in cell and _is_after_midnight(cell) for row in picker.table.sample[:5] for cell in row)


def _interval_of_whole_day(labels: Collection[float], are_seconds: bool) -> int | None:
    """Return the interval if the labels rise evenly through one day. The autumn's long day may add a 25th hour."""
    hours = 24 if len(labels) % 24 == 0 else 25
    per_hour, left_over = divmod(len(labels), hours)
    if left_over or HOUR % per_hour:
        return None
    numbers = np.array(list(labels))
    steps = np.diff(numbers) % DAY_S
    is_even = np.allclose(steps, steps[0], atol=0.02)  # hours such as 0.33 and 0.67 are rounded
    starts_the_day = numbers[0] <= max(steps[0], 1)
    step_fits_count = not are_seconds or steps[0] * per_hour == HOUR
    return HOUR // per_hour if is_even and starts_the_day and step_fits_count else None


def _pick_unnamed(picker: Picker, settings: FileSettings, has_row_per_day: bool) -> list[int]:
    """Pick the column of stamps, or one of dates and one of times of day."""
    dates = (
        picker.with_words(lambda words: words == ["timestamp"])
        or [place for place in picker.with_cells(looks_like_date) if not _may_be_id(picker, place)]
        or picker.with_words(_TIME_WORDS.intersection)
    )
    date = picker.pick_only("--time-column", _one_of_start_and_end(picker, dates, settings))
    cells = picker.cells[date]
    has_bare_dates = any(map(looks_like_date, cells)) and not any(map(_is_after_midnight, cells))
    if has_row_per_day or not has_bare_dates:
        return [date]

    counters = [place for place in picker.with_words(_names_hour_or_period) if picker.holds(place, str.isdigit)]
    clocks = picker.with_cells(_is_time_of_day) or counters
    if not clocks:
        return [date]
    flag = "--time-column, once for the date and once for the time"
    return [date, picker.pick_only(flag, _one_of_start_and_end(picker, clocks, settings))]


def _one_of_start_and_end(picker: Picker, places: list[int], settings: FileSettings) -> list[int]:
    """If the places are a start and an end, keep the start, unless a register was read at the end."""
    wants_end = settings.cumulative and settings.stamp == "end"
    fitting = [place for place in places if (_edge_in_name(picker, place) == "end") == wants_end]
    return fitting if len(places) == 2 and len(fitting) == 1 else places


def _prefer_start(picker: Picker, named: list[int], settings: FileSettings) -> list[int]:
    """If the user named a date and a time that ends its interval, use the start time beside it instead."""
    if len(named) != 2 or settings.cumulative:
        return named
    date, clock = named
    if _edge_in_name(picker, date) == "end" or _edge_in_name(picker, clock) != "end":
        return named
    starts = [place for place in picker.with_cells(_is_time_of_day) if _edge_in_name(picker, place) == "start"]
    return [date, *picker.pick(starts)] if len(starts) == 1 else named


def _period_length(picker: Picker, place: int, highest_period: int, settings: FileSettings) -> int:
    period_s = settings.interval_s or _PERIOD_S_BY_COUNT.get(highest_period)
    if not period_s:
        raise picker.error(f"{picker.names[place]!r} numbers intervals; pass their length with --interval")
    return period_s


def _choose_edge(picker: Picker, place: int, settings: FileSettings) -> Edge:
    """Return which edge of its interval a stamp marks, given the last of its columns."""
    edge = _edge_in_name(picker, place)
    # A start is used whatever --stamp says, since an end may be a minute short or bear the wrong date.
    if edge == "start" or picker.holds(place, is_range):
        return "start"
    if edge == "end" and "stamp" not in settings.model_fields_set:
        raise picker.error(f"{picker.names[place]!r} seems to end its intervals; pass --stamp end")
    return settings.stamp


def _edge_in_name(picker: Picker, place: int) -> Edge | None:
    words = picker.words[place]
    if any(map(_END_WORD.fullmatch, words)):
        return "end"
    if any(map(_START_WORD.fullmatch, words)):
        return "start"
    return None


def _names_hour_or_period(words: list[str]) -> bool:
    return not _HOUR_WORDS.isdisjoint(words) or words[-1:] in (["period"], ["time"])


def _is_time_of_day(cell: str) -> bool:
    return seconds_of_day(cell) is not None


def _is_after_midnight(cell: str) -> bool:
    """True if the cell has a date with a time other than 00:00."""
    return has_time(cell) and not _MIDNIGHT.search(cell)


def _may_be_id(picker: Picker, place: int) -> bool:
    """True if what looks like a date is a long number, under a name that does not speak of time."""
    is_number = picker.cells[place][0].replace(".", "", 1).isdigit()
    return is_number and picker.has_header and not picker.mentions(place, _TIME_WORDS)


def _midnight_ends_its_date(picker: Picker, date: int, clock: int) -> bool:
    """True if the first 00:00 lies next to the last hour of its own date."""
    written = ((row[date], seconds_of_day(row[clock])) for row in picker.table.sample)
    stamps = [stamp for stamp, _ in groupby(written)]
    for index, (day, seconds) in enumerate(stamps):
        if seconds == 0:
            neighbours = stamps[max(index - 1, 0) : index + 2]
            times_that_day = [time for other_day, time in neighbours if other_day == day and time is not None]
            return max(times_that_day) >= DAY_S - HOUR
    return False


def _says_utc(picker: Picker, place: int) -> bool:
    """True if the column's name says UTC. A name that says another zone, such as UTC+1, is refused."""
    if not picker.mentions(place, {"utc", "gmt"}):
        return False
    if _SHIFTED_UTC.search(picker.names[place].lower()):
        advice = "pass it as --stamp-timezone, such as Europe/Berlin, or Etc/GMT-1 for UTC+1 all year"
        raise picker.error(f"{picker.names[place]!r} names a zone; {advice}")
    return True


def _pick_zone(picker: Picker, settings: FileSettings) -> int | None:
    """Pick a column of offsets, or of abbreviations such as EDT and EST, which tell the autumn's two hours apart."""
    known = zone_offsets(settings.stamp_zone)
    for place in picker.with_words(lambda words: "zone" in words or _names_time_zone(words)):
        cells = picker.cells[place]
        unknown = [cell for cell in cells if cell.lower() not in known and not _OFFSET.fullmatch(cell.lower())]
        if cells and not unknown:
            picker.pick([place])
            return place
        # A column that is just called `zone` may be a region, and is left alone.
        if _names_time_zone(picker.words[place]):
            picker.pick([place])
            other_zones = [cell for cell in unknown if cell != settings.timezone]
            if other_zones and settings.stamp_timezone is None:
                problem = f"{picker.names[place]} is {other_zones[0][:40]!r}, which does not fit --timezone"
                raise picker.error(f"{problem}; name the stamps' zone with --stamp-timezone")
    return None


def _names_time_zone(words: list[str]) -> bool:
    return bool(_ZONE_NAME.search(" ".join(words)))
