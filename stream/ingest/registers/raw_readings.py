"""A meter's recent register totals, power samples and single channels, kept as received and in time order."""

import numpy as np

from metercast.stream.arrays import Record, Records
from metercast.stream.calendar import HOUR
from metercast.stream.ingest.registers.integration import LONGEST_STEP_S
from metercast.stream.jit import compiled
from metercast.stream.meters.layout import PAGE_ENTRIES, Rules
from metercast.stream.readings import CHANNELS, EXPORT, IMPORT, NET, POWER, REGISTER

FIRST_PAGES = 4
MOST_PAGES = 2048  # 160 kB: two days of samples every 20 seconds, or two hours of one a second
CONTEXT_HOURS = 3  # kept beyond the oldest hour that can be corrected
BACKLOG_HOURS = 48  # and before an older reading that is filling a gap, for its other channel
QUARTER_S = 900
SAME_READ_S = 60  # totals closer together are one read of the meter


@compiled
def log_of(meter: Record, entries: Records) -> Records:
    first = meter.log_page * PAGE_ENTRIES
    return entries[first : first + meter.log_count]


@compiled
def needs_log(meter: Record, reading: Record) -> bool:
    """Whether anything but net interval energy is involved."""
    others = reading.kind | reading.channel | meter.kinds[NET] | meter.heard[IMPORT] | meter.heard[EXPORT]
    for held in meter.held[: meter.held_count]:
        others |= held.kind | held.channel
    return bool(others)


@compiled
def is_heard(meter: Record, rules: Rules, channel: int, hour: int) -> bool:
    return bool(meter.heard[channel] and hour - meter.heard[channel] <= rules.correction_hours)


@compiled
def claim(meter: Record, entries: Records, rules: Rules, reading: Record, hour: int) -> bool:
    """Whether a reading counts. Of two ways in which a meter tells the same energy, only the more exact does."""
    channel = reading.channel
    rank = 2 * reading.kind + (reading.channel != NET)
    if np.isnan(reading.value):  # it claims nothing, and counts only as a gap in the series that does
        return bool(meter.kinds[channel] == reading.kind if meter.heard[channel] else not rank and not meter.log_count)
    for drops in (False, True):
        for rival in range(len(CHANNELS)):
            rival_rank = 2 * meter.kinds[rival] + (rival != NET)
            if meter.heard[rival] and rival_rank != rank and (rival == channel or min(rival, channel) == NET):
                if drops:
                    meter.heard[rival] = 0
                    keep(meter, entries, 1 << 40, rival)
                elif is_heard(meter, rules, rival, hour) and _yields(meter, entries, reading, rival, rival_rank < rank):
                    return False
    meter.kinds[channel] = reading.kind
    meter.heard[channel] = max(meter.heard[channel], hour)
    return True


@compiled
def _yields(meter: Record, entries: Records, reading: Record, rival: int, is_outranked: bool) -> bool:
    """A register that is read too seldom to tell the hours ranks below power."""
    if reading.kind == REGISTER and meter.kinds[rival] == POWER:
        step_s = abs(reading.start - meter.last_start)
        if step_s > LONGEST_STEP_S:
            meter.last_start = reading.start
        return not SAME_READ_S <= step_s <= LONGEST_STEP_S
    if reading.kind == POWER and meter.kinds[rival] == REGISTER:
        later_s = reading.start  # so that a first total has the time to be followed
        for entry in log_of(meter, entries)[::-1]:
            if entry.channel == rival:
                if later_s - entry.start <= LONGEST_STEP_S:
                    return True
                later_s = entry.start
        return False
    return is_outranked


@compiled
def keep(meter: Record, entries: Records, end_s: int, dropped_channel: int) -> None:
    """Only what starts before `end_s`, and not that channel."""
    log = log_of(meter, entries)
    count = 0
    for index in range(len(log)):
        if log[index].start < end_s and log[index].channel != dropped_channel:
            log[count] = log[index]
            count = count + 1
    _clear(log[count:])
    meter.log_count = count


@compiled
def make_room(meter: Record, entries: Records, rules: Rules, start: int, free_page: int) -> int:
    """For one more entry. Returns the pages taken from `free_page` on."""
    log = log_of(meter, entries)
    capacity = meter.log_pages * PAGE_ENTRIES
    if len(log) < capacity:
        return 0
    if len(log):
        first_s = log[-1].start - (rules.correction_hours + CONTEXT_HOURS) * HOUR
        if start < log[-1].start - rules.correction_hours * HOUR:
            first_s = start - BACKLOG_HOURS * HOUR
        if meter.log_pages == MOST_PAGES:
            first_s = max(first_s, log[len(log) // 4].start)
        _trim(meter, log, rules, first_s)
        if meter.log_count < 0.9 * capacity:
            return 0
    old = log_of(meter, entries)
    meter.log_page = free_page
    meter.log_pages = min(max(meter.log_pages * 2, FIRST_PAGES), MOST_PAGES)
    for index in range(len(old)):
        entries[free_page * PAGE_ENTRIES + index] = old[index]
    _clear(old)
    return int(meter.log_pages)


@compiled
def _trim(meter: Record, log: Records, rules: Rules, first_s: int) -> None:
    """A channel keeps its last older entry too, or after an outage it would seem to have only just begun."""
    anchors = np.full(len(CHANNELS), -1)
    count = 0
    for index, entry in enumerate(log):
        if entry.start < first_s and is_heard(meter, rules, entry.channel, (log[-1].start - rules.phase_s) // HOUR):
            anchors[entry.channel] = index
    for index in range(len(log)):
        if log[index].start >= first_s or index == anchors[log[index].channel]:
            log[count] = log[index]
            count = count + 1
    _clear(log[count:])
    meter.log_count = count


@compiled
def insert(meter: Record, entries: Records, reading: Record, start: int, interval_s: int, phase_s: int) -> int:
    """Returns the entry's index, or -1 if the reading changes nothing. There must be room."""
    log = log_of(meter, entries)
    channel = reading.channel
    place = len(log)
    while place and (log[place - 1].start, log[place - 1].channel) >= (start, channel):
        place -= 1
    if place < len(log) and (log[place].start, log[place].channel) == (start, channel):
        old = log[place]
        is_same = old.value == reading.value and old.estimated == reading.estimated
        if is_same or np.isnan(reading.value) or (reading.estimated > old.estimated and not np.isnan(old.value)):
            return -1
    else:
        freed = len(log)
        if reading.kind == REGISTER:  # of a quarter-hour's totals, only the first and the last tell anything
            before = _in_quarter(log, place, -1, start, channel, phase_s)
            after = _in_quarter(log, place, 1, start, channel, phase_s)
            if before[0] and after[0]:
                return -1
            freed = before[1] if before[0] == 2 else after[1] if after[0] == 2 else freed
        meter.log_count += freed == len(log)
        log = log_of(meter, entries)
        place = place - (freed < place)
        for index in range(freed, place, 1 if freed < place else -1):
            log[index] = log[index + (1 if freed < place else -1)]
    entry = log[place]
    entry.value = reading.value
    entry.start = start
    entry.interval_s = interval_s
    entry.channel = channel
    entry.estimated = reading.estimated
    return place


@compiled
def _in_quarter(log: Records, place: int, direction: int, start: int, channel: int, phase_s: int) -> tuple[int, int]:
    """How many of the channel's entries on that side lie in the same quarter-hour, and the nearest of them."""
    index = place - (direction < 0)
    count = 0
    nearest = 0
    while 0 <= index < len(log) and (log[index].start - phase_s) // QUARTER_S == (start - phase_s) // QUARTER_S:
        if log[index].channel == channel:
            count, nearest = count + 1, nearest if count else index
        index += direction
    return count, nearest


@compiled
def _clear(log: Records) -> None:
    for entry in log:
        entry.value = 0
        entry.start = 0
        entry.interval_s = 0
        entry.channel = 0
        entry.estimated = False
