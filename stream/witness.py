"""What the time at which a message was written says about the stamps of its readings.

ON_TIME     The reading had just ended.
AHEAD       It starts over an hour after the message was written, so one of the two clocks is wrong.
IMPOSSIBLE  It starts later than even a producer that sets the time itself would explain.
SILENT      None of these: the reading is late, or the message's time is missing or was copied from a stamp.
"""

import numpy as np

from metercast.stream.arrays import Flags, Floats, Ints, Records
from metercast.stream.calendar import HOUR, MINUTE
from metercast.stream.readings import AHEAD, EARLIEST_START, IMPOSSIBLE, ON_TIME, SILENT, last_seconds

MOST_DELAY_S = 2 * HOUR  # from the start of a reading that is on time
MOST_DRIFT_S = 5 * MINUTE  # between two clocks that are both right


def witnesses(rows: Records, written_at: Floats, slack_s: float) -> Ints:
    """Return the `witness` of each reading. They are in the order of their messages, and in each in time order."""
    lead_s = rows["start"] - written_at
    is_first = np.append(True, rows["ends_message"][:-1])[: len(rows)]
    # A producer may give a message the start or the end of its first reading. A time in 1970 is in the wrong unit.
    first_lead_s = lead_s[is_first][is_first.cumsum() - 1]
    is_copied = (first_lead_s % MINUTE == 0) & (first_lead_s >= -HOUR) & (first_lead_s <= 0)
    says_nothing = is_copied | (written_at < EARLIEST_START)
    cases = [says_nothing, lead_s > slack_s, lead_s > HOUR, _is_on_time(rows, written_at)]
    return np.select(cases, [SILENT, IMPOSSIBLE, AHEAD, ON_TIME], SILENT)


def witnesses_by_the_wall_clock(rows: Records, now: float) -> Ints:
    """Return the `witness` of readings that a program hands over. It may be simulating the future, so none is AHEAD."""
    return np.where(_is_on_time(rows, now), ON_TIME, SILENT)


def _is_on_time(rows: Records, written_at: Floats | float) -> Flags:
    is_on_time: Flags = (rows["start"] >= written_at - MOST_DELAY_S) & (last_seconds(rows) < written_at + MOST_DRIFT_S)
    return is_on_time
