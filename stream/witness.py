"""What the time at which a message was written says about the stamps of its readings.

ON_TIME     The reading had just ended.
RECENT      It had ended in the last few days, as on any late feed.
IMPOSSIBLE  It starts later than even a producer that sets the time itself would explain.
SILENT      None of these. It is old history, or the message's time is missing, off, or copied from a stamp.
"""

import numpy as np

from metercast.stream.arrays import Flags, Floats, Ints, Records
from metercast.stream.calendar import DAY, HOUR, MINUTE
from metercast.stream.readings import EARLIEST_START, IMPOSSIBLE, ON_TIME, RECENT, SILENT, last_seconds

ON_TIME_S = 2 * HOUR  # from the start of a reading
RECENT_S = 3 * DAY * HOUR
MOST_DRIFT_S = 5 * MINUTE  # between two clocks that are both right


def witnesses(rows: Records, written_at: Floats, slack_s: float) -> Ints:
    """Return the `witness` of each reading. They are in the order of their messages, and in each in time order."""
    lead_s = rows["start"] - written_at
    is_first = np.append(True, rows["ends_message"][:-1])[: len(rows)]
    message = is_first.cumsum() - 1
    is_copied = _is_copy(lead_s[is_first]) | _is_copy(lead_s[np.roll(is_first, -1)])
    says_nothing = is_copied[message] | (written_at < EARLIEST_START)  # A time in 1970 is in the wrong unit.
    return np.select([says_nothing, lead_s > slack_s], [SILENT, IMPOSSIBLE], witnesses_by_a_clock(rows, written_at))


def witnesses_by_a_clock(rows: Records, now: Floats | float) -> Ints:
    """Return the `witness` of readings that come at this time. None is IMPOSSIBLE: programs simulate the future."""
    age_s = now - rows["start"]
    has_ended = last_seconds(rows) < now + MOST_DRIFT_S
    return np.select([~has_ended, age_s <= ON_TIME_S, age_s <= RECENT_S], [SILENT, ON_TIME, RECENT], SILENT)


def _is_copy(lead_s: Floats) -> Flags:
    """True where a message has the time of a reading's start, which has lost its milliseconds, or of its end."""
    is_end = (lead_s % MINUTE == 0) & (lead_s >= -HOUR) & (lead_s < 0)
    is_copy: Flags = is_end | (np.abs(lead_s) < 1)
    return is_copy
