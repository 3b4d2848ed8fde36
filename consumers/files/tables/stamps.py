"""Dates and times as people write them, taken apart column by column."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metercast.stream.arrays import Flags, Floats, Ints
from metercast.stream.calendar import HOUR

DAY_S = 86400
ORDERS = {"dmy": (2, 1, 0), "mdy": (2, 0, 1), "ymd": (0, 1, 2)}  # where the year, the month and the day stand
_UTC = ("z", "utc", "gmt")
_EXCEL_EPOCH_DAYS = 25569
# English, German, French, Spanish, Italian and Dutch, by their first letters.
_MONTHS = (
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
_NAME = rf"(?:{'|'.join(_MONTHS)})[a-zéû]*"
_CLOCK = r"(?P<hour>\d{1,2})(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?)? ?(?:(?P<half>[ap])\.?m\.?)?"
_ZONE = r"(?:(?:utc|gmt)?(?P<sign>[+-])(?P<east>\d\d?):?(?P<east_minutes>\d\d)?|(?P<zone>[a-z]{1,5}))"
_UNTIL = r" (?:-|to|bis) (?:[\d./-]{6,10}[ t])?\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?"  # the rest of a range
_STAMP = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]? +)?"
    rf"(?P<a>\d{{1,4}}|{_NAME})(?:st|nd|rd|th)?[-/., ]+"
    rf"(?P<b>\d{{1,2}}|{_NAME})(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{{4}}|\d\d?)\.?"
    rf"(?:(?:t|[,_]? +(?:at |- )?|_){_CLOCK}(?:{_UNTIL})? ?{_ZONE}?)?$"
)
_COMPACT = r"^((?:19|20)\d\d)(0\d|1[0-2])([0-3]\d)"
_RESPELLINGS = (
    ("[\\s\u00a0\u202f]+", " "),
    (r"^(199\d|20\d\d)(0[1-9]|1[0-2])([0-3]\d)([01]\d|2[0-4])$", r"\1-\2-\3 \4:00"),  # as an epoch, 2033 or later
    (_COMPACT + r"[t ]?(\d\d)(\d\d)(\d\d)(\D|$)", r"\1-\2-\3 \4:\5:\6\7"),
    (_COMPACT + r"[t ]?(\d\d)(\d\d)(\D|$)", r"\1-\2-\3 \4:\5\6"),
    (_COMPACT + r"(\D|$)", r"\1-\2-\3\4"),
)
_NUMBER = r"^(?:\d{5}|\d{9,10})(?:\.\d*)?$|^(?:\d{13}|\d{16}|\d{19})$"  # Excel's days, or since 1970 in s to ns
_DATE = re.compile(rf"{_STAMP}|{_COMPACT}(?:$|[t ]?\d\d)|^[12]\d{{9}}(?:\d{{3}})*(?:\.\d*)?$")
_TIME_OF_DAY = re.compile(rf"{_CLOCK}(?: ?- ?\d\d?:\d\d)?")


def looks_like_date(text: str) -> bool:
    return len(text) < 64 and bool(_DATE.match(text.lower()))


def has_time(text: str) -> bool:
    match = _DATE.match(text.lower())
    return bool(match and (match["hour"] or (match["a"] is None and len(text) > 8)))


def has_offset(text: str) -> bool:
    """Or counts from 1970, and so needs none."""
    match = _DATE.match(text := respelt(text.lower()))
    return bool(match and (match["sign"] or match["zone"] in _UTC or match["a"] is None))


def is_range(text: str) -> bool:
    return bool(re.search(rf"(?:\d:\d\d|[ap]m){_UNTIL}|^\d\d?:\d\d ?- ?\d\d?:\d\d$", text.lower()))


def respelt(text: str) -> str:
    """A run of digits such as 202601131715 as the date and time that it is."""
    for pattern, spelt in _RESPELLINGS:
        text = re.sub(pattern, spelt, text)
    return text


def ticks_per_second(epoch: Floats | float) -> Floats:
    """An epoch's unit shows in its size, since a stamp lies between 1971 and 2099."""
    return np.asarray(1000.0 ** np.searchsorted([1e10, 1e13, 1e16], epoch, "right"))


def seconds_of_day(text: str) -> int | None:
    """Of a cell such as 17:15, 5:15 PM or 17:15-17:30."""
    if not (match := _TIME_OF_DAY.fullmatch(text.lower())) or not (":" in text or match["half"]):
        return None
    hour = int(match["hour"]) % 12 + 12 * (match["half"] == "p") if match["half"] else int(match["hour"])
    return hour * HOUR + int(match["minute"] or 0) * 60


def zone_offsets(zone: ZoneInfo | None) -> dict[str, int]:
    """Seconds east of UTC, by the abbreviations that can be told apart: the given zone's, and UTC's."""
    seasons = [datetime(2025, month, 1, tzinfo=zone) for month in (1, 7) if zone]
    offsets = {str(day.tzname()).lower(): (day.utcoffset() or timedelta()) // timedelta(seconds=1) for day in seasons}
    offsets |= {german: offsets[name] for name, german in (("cet", "mez"), ("cest", "mesz")) if name in offsets}
    return offsets | dict.fromkeys(_UTC, 0)


class Stamps(NamedTuple):
    seconds: Ints  # since 1970; on the local clock where `is_local`
    is_local: Flags
    of_day_s: Ints  # as written, so 24:00 is a whole day
    is_repeat: Flags  # marked as the second of two equal times
    counts_hours: Flags  # a bare number, which may count hours since midnight

    def take(self, rows: Ints) -> "Stamps":
        return Stamps._make(column[rows] for column in self)


class Written:
    """Texts taken apart. What the three parts of a date mean is left open."""

    def __init__(self, texts: pa.Array, offsets: Mapping[str, int]) -> None:
        texts = pc.utf8_lower(texts)
        for pattern, spelt in _RESPELLINGS:
            texts = pc.replace_substring_regex(texts, pattern, spelt)
        parts = pc.extract_regex(texts, _STAMP)
        self._text = {field.name: pc.struct_field(parts, field.name).fill_null("") for field in parts.type}
        self._is_written = parts.is_valid().to_numpy(zero_copy_only=False)
        number = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None).cast(pa.float64())
        self._number = number.to_numpy(zero_copy_only=False)
        self._offsets = offsets
        self._date = [self._date_part(self._text[name]) for name in "abc"]

    def fits(self, order: str) -> Flags:
        fits: Flags = (self._days(order)[1] & self._is_written & self._clock()[1]) | ~np.isnan(self._number)
        return fits

    def misnamed(self, order: str, zone: ZoneInfo | None) -> int:
        """How many name a season, such as EST, that the zone did not have at that time."""
        named = np.flatnonzero(~np.isin(self._text["zone"].to_numpy(zero_copy_only=False), ["", "dst", *_UTC]))[:1000]
        moments = (
            datetime.fromtimestamp(max(seconds, 0), zone) for seconds in self.stamps(order).seconds[named].tolist()
        )
        return sum(
            str(moment.tzname()).lower() != name
            for moment, name in zip(moments, self._text["zone"].take(named).to_pylist(), strict=True)
        )

    def differ(self, order: str, other: str) -> bool:
        return bool((self._days(order)[0] != self._days(other)[0])[self._is_written].any())

    def stamps(self, order: str) -> Stamps:
        (of_day_s, _) = self._clock()
        zone = self._text["zone"]
        east = (self._float("east") * HOUR + self._float("east_minutes") * 60) * np.where(self._is("sign", "-"), -1, 1)
        named = pc.index_in(zone, pa.array(list(self._offsets))).fill_null(-1).to_numpy()
        east += np.array([*self._offsets.values(), 0])[named]
        number = np.nan_to_num(self._number)
        is_excel = (number > 0) & (number < 1e5)
        is_epoch = number >= 1e5
        choices = [(number - _EXCEL_EPOCH_DAYS) * DAY_S, number / ticks_per_second(number)]
        seconds = np.select([is_excel, is_epoch], choices, self._days(order)[0] * DAY_S + of_day_s - east)
        is_local = ~is_epoch & self._is("sign", "") & (named < 0)
        counts_hours = ~self._is("hour", "") & self._is("minute", "") & self._is("half", "")
        return Stamps(
            np.rint(seconds).astype(np.int64), is_local, of_day_s.astype(int), self._is("zone", "dst"), counts_hours
        )

    def _days(self, order: str) -> tuple[Ints, Flags]:
        """Since 1970, and whether the date exists. A month's name settles the order by itself."""
        (a, a_named), (b, b_named), (c, _) = self._date
        leads = pc.binary_length(self._text["a"]).to_numpy() == 4
        places = np.select(
            [(leads & ~a_named)[:, None], a_named[:, None], (b_named & (order == "mdy"))[:, None]],
            [ORDERS["ymd"], ORDERS["mdy"], ORDERS["dmy"]],
            ORDERS[order],
        )
        year, month, day = np.take_along_axis(np.stack([a, b, c], 1), places, 1).T
        year = np.where(year < 100, 1970 + (year + 30) % 100, year)
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        first = months.astype("datetime64[D]").astype(int)
        end = (months + 1).astype("datetime64[D]").astype(int)
        return first + day - 1, (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - first)

    def _clock(self) -> tuple[Ints, Flags]:
        hour = self._float("hour")
        minute = self._float("minute")
        second = self._float("second")
        has_half = ~self._is("half", "")
        is_bare = self._is("minute", "")
        seconds = (
            np.where(has_half, hour % 12 + 12 * self._is("half", "p"), hour) * HOUR + minute * 60 + np.rint(second)
        )
        is_known = pc.is_in(self._text["zone"], pa.array(["", "dst", *self._offsets])).to_numpy(zero_copy_only=False)
        is_time = (minute < 60) & (second < 61) & (seconds <= DAY_S + HOUR * is_bare) & ~(has_half & (hour > 12))
        return seconds, is_time & is_known & (self._float("east") <= 14)

    def _is(self, name: str, text: str) -> Flags:
        flags: Flags = pc.equal(self._text[name], text).to_numpy(zero_copy_only=False)
        return flags

    def _float(self, name: str) -> Ints:
        text = pc.utf8_lpad(pc.replace_substring(self._text[name], ",", "."), 1, "0")
        return text.cast(pa.float64()).to_numpy()  # type: ignore[no-any-return]

    @staticmethod
    def _date_part(texts: pa.Array) -> tuple[Ints, Flags]:
        """Its number, and whether it was a month's name."""
        encoded = texts.dictionary_encode()
        words = encoded.dictionary.to_pylist()
        months = [next((n for n, names in enumerate(_MONTHS, 1) if re.match(names, word)), 0) for word in words]
        numbers = [month or int(word or 0) for month, word in zip(months, words, strict=True)]
        codes = encoded.indices.to_numpy()
        return np.array(numbers, int)[codes], np.array(months, bool)[codes]
