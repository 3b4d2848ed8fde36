"""The ways in which people write dates and times, and tests of a single cell for them.

The patterns expect lower case. `stamp_parts` applies them to whole columns.
"""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from metercast.stream.arrays import Floats
from metercast.stream.calendar import HOUR

DAY_S = 86400
UTC_NAMES = ("z", "utc", "gmt")
# The first letters of each month in English, German, French, Spanish, Italian and Dutch.
MONTHS = (
    "jan|jän|ene|gen",
    "feb|fév|fev",
    "mar|mär|mrz|maa|mrt",
    "apr|avr|abr",
    "may|mai|mag|mei",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|aoû|aou|ago",
    "sep|set",
    "oct|okt|ott",
    "nov",
    "dec|dez|déc|dic",
)

_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? +"
_MONTH_NAME = rf"(?:{'|'.join(MONTHS)})[a-zéû]*"
_AFTER_DATE_PART = r"(?:st|nd|rd|th)?[-/., ]+"
# Which of a date's three parts is the year, the month and the day is decided later.
_DATE = (
    rf"(?P<left>\d{{1,4}}|{_MONTH_NAME}){_AFTER_DATE_PART}"
    rf"(?P<middle>\d{{1,2}}|{_MONTH_NAME}){_AFTER_DATE_PART}"
    r"(?P<right>\d{4}|\d\d?)\.?"
)
_BEFORE_CLOCK = r"(?:t|[,_]? +(?:at |- )?|_)"
_CLOCK = (
    r"(?P<hour>\d{1,2})"
    r"(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<am_pm>[ap])\.?m\.?)?"
)
_END_OF_RANGE = r" (?:-|to|bis) (?:[\d./-]{6,10}[ t])?\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?"
_OFFSET = r"(?:utc|gmt)?(?P<sign>[+-])(?P<offset_hours>\d\d?):?(?P<offset_minutes>\d\d)?"
_ZONE = rf"(?:{_OFFSET}|(?P<zone>[a-z]{{1,5}}))"
WRITTEN_STAMP = rf"^(?:{_WEEKDAY})?{_DATE}(?:{_BEFORE_CLOCK}{_CLOCK}(?:{_END_OF_RANGE})? ?{_ZONE}?)?$"
# Excel counts days, in five digits. The others count seconds, or down to nanoseconds, since 1970.
NUMERIC_STAMP = r"^(?:\d{5}|\d{9,10})(?:\.\d*)?$|^(?:\d{13}|\d{16}|\d{19})$"

_COMPACT_DATE = r"^((?:19|20)\d\d)(0\d|1[0-2])([0-3]\d)"
# Each pattern comes with its replacement. They are applied in this order.
RESPELLINGS = (
    ("[\\s\u00a0\u202f]+", " "),
    # 2026011317 is a date and an hour. As seconds since 1970 it would be in 2033 or later.
    (r"^(199\d|20\d\d)(0[1-9]|1[0-2])([0-3]\d)([01]\d|2[0-4])$", r"\1-\2-\3 \4:00"),
    (_COMPACT_DATE + r"[t ]?(\d\d)(\d\d)(\d\d)(\D|$)", r"\1-\2-\3 \4:\5:\6\7"),
    (_COMPACT_DATE + r"[t ]?(\d\d)(\d\d)(\D|$)", r"\1-\2-\3 \4:\5\6"),
    (_COMPACT_DATE + r"(\D|$)", r"\1-\2-\3\4"),
)

_RECENT_EPOCH = r"^[12]\d{9}(?:\d{3})*(?:\.\d*)?$"
_ANY_STAMP = re.compile(rf"{WRITTEN_STAMP}|{_COMPACT_DATE}(?:$|[t ]?\d\d)|{_RECENT_EPOCH}")
_TIME_OF_DAY = re.compile(rf"{_CLOCK}(?: ?- ?\d\d?:\d\d)?")
_RANGE = re.compile(rf"(?:\d:\d\d|[ap]m){_END_OF_RANGE}|^\d\d?:\d\d ?- ?\d\d?:\d\d$")


def looks_like_date(text: str) -> bool:
    """True if the text is a date, with or without a time."""
    return len(text) < 64 and bool(_ANY_STAMP.match(text.lower()))


def has_time(text: str) -> bool:
    """True if the text is a date with a time of day."""
    match = _ANY_STAMP.match(text.lower())
    if not match:
        return False
    if _is_run_of_digits(match):
        return len(text) > len("yyyymmdd")
    return bool(match["hour"])


def has_offset(text: str) -> bool:
    """True if the text is a stamp that needs no time zone: it has an offset, says UTC, or counts from 1970."""
    match = _ANY_STAMP.match(respelt(text.lower()))
    if not match:
        return False
    return bool(match["sign"]) or match["zone"] in UTC_NAMES or _is_run_of_digits(match)


def _is_run_of_digits(match: re.Match[str]) -> bool:
    return match["left"] is None


def is_range(text: str) -> bool:
    """True if the text gives both ends of an interval, as 17:15 - 17:30 does."""
    return bool(_RANGE.search(text.lower()))


def respelt(text: str) -> str:
    """Write a run of digits such as 202601131715 as the date and time that it is. Other text keeps its meaning."""
    for pattern, replacement in RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def ticks_per_second(epoch: Floats | float) -> Floats:
    """Return 1 for seconds since 1970, 1000 for milliseconds, and so on.

    The unit shows in the number's size, since a stamp lies between 1971 and 2099.
    """
    return np.asarray(1000.0 ** np.searchsorted([1e10, 1e13, 1e16], epoch, "right"))


def seconds_of_day(text: str) -> int | None:
    """Return the seconds since midnight of a cell such as 17:15, 5:15 PM or 17:15-17:30, and None for any other."""
    match = _TIME_OF_DAY.fullmatch(text.lower())
    if not match or not (":" in text or match["am_pm"]):
        return None
    hour = int(match["hour"])
    if match["am_pm"]:
        hour %= 12
    if match["am_pm"] == "p":
        hour += 12
    minute = int(match["minute"]) if match["minute"] else 0
    return hour * HOUR + minute * 60


def zone_offsets(zone: ZoneInfo | None) -> dict[str, int]:
    """Return the seconds east of UTC of each abbreviation that is safe to read: the given zone's, and UTC's."""
    offsets = {}
    if zone:
        for month in (1, 7):  # one in each season
            day = datetime(2025, month, 1, tzinfo=zone)
            offset = day.utcoffset() or timedelta()
            offsets[str(day.tzname()).lower()] = int(offset.total_seconds())
    for english, german in (("cet", "mez"), ("cest", "mesz")):
        if english in offsets:
            offsets[german] = offsets[english]
    return offsets | dict.fromkeys(UTC_NAMES, 0)
