"""From a register's totals to the energy between them."""

import numpy as np

from metercast.stream.arrays import Floats, Ints
from metercast.stream.calendar import HOUR
from metercast.stream.jit import compiled
from metercast.stream.readings import EXPORT, NET

# A step is believable up to this many times the register's usual high rate, or this many kW if that is more.
STEP_FACTOR = 20.0
SMALLEST_LIMIT_KW = 100.0
WRAP_SHARE = 0.25  # of that limit: a meter swap must not pass for a rollover, nor a glitch for one step of export
JITTER_KWH = 0.1  # a backward step up to this size is rounding
RETURN_S = 48 * HOUR  # a total that dropped may come back for this long
ZERO_EXPORT_S = 3 * HOUR  # an export register that shows zero for longer has been reset, and the sun is down
DIALS_KWH = np.array(
    [*(10.0 ** np.arange(3, 13)), 2**16, 2**16 / 1000, 2**24 / 1000, 2**32, 2**32 / 1000, 2**31 / 1000]
)

SKIPPED = np.inf


@compiled
def register_steps(starts: Ints, totals: Floats, channel: int, exports: bool) -> Floats:
    """The energy up to each total from the last believed one: NaN over a meter swap, SKIPPED for one not believed.

    Later totals decide about a doubtful one, so the newest may be skipped for now. `exports` says that the meter
    is known to have exported before these totals.
    """
    totals = np.abs(totals) if channel == EXPORT else totals  # some meters count export downwards
    steps = np.full(len(totals), SKIPPED)
    limit_kw = _limit_kw(starts, totals)
    steps[:1] = np.nan
    last = 0
    level = totals[0]
    index = 1
    was_falling = False
    while index < len(totals):
        total = totals[index]
        most = limit_kw * max(starts[index] - starts[last], 60) / HOUR
        step = total - level
        is_newest = index == len(totals) - 1
        goes_on_falling = not is_newest and 0 < totals[index + 1] < total
        may_export = channel == NET and total != 0 and 0 < -step <= most
        if may_export and (was_falling or goes_on_falling or (exports and -step <= WRAP_SHARE * most)):
            pass  # a net register runs backwards under export
        elif -JITTER_KWH <= step < 0:
            step = 0.0
            total = level
        elif not 0 <= step <= most:
            back = _return_of(starts, totals, last, level, index, limit_kw)
            if back:
                exports |= may_export and -step <= most / STEP_FACTOR  # small dips that recur are no glitches
                index = back
                continue
            wrapped = _wrapped(level, total, WRAP_SHARE * most)
            is_doubtful = is_newest and np.isnan(wrapped)
            if total == 0:  # the commonest glitch, so it takes the next total to show a rollover or a reset
                is_reset = channel == EXPORT and starts[-1] - starts[last] > ZERO_EXPORT_S
                is_doubtful = not is_reset and (is_newest or totals[index + 1] == 0)
            if is_doubtful:
                index += 1
                continue
            if step < 0:
                step = step if channel == NET and total and -step <= most and np.isnan(wrapped) else wrapped
            elif is_newest or totals[index + 1] - total < step / STEP_FACTOR:  # else the load is that much higher now
                step = np.nan
        steps[index] = step
        was_falling = step < 0
        exports = exports or step < 0
        last = index
        level = total
        index = index + 1
    return steps


@compiled
def _limit_kw(starts: Ints, totals: Floats) -> float:
    rates = np.empty(len(totals))
    count = 0
    for index in range(1, len(totals)):
        if totals[index] > totals[index - 1] != 0:
            rates[count] = (totals[index] - totals[index - 1]) * HOUR / max(starts[index] - starts[index - 1], 60)
            count += 1
    # The highest, once the top tenth is gone: by counting, as a sort would take seconds to compile.
    limit_kw = SMALLEST_LIMIT_KW
    while count:
        above = 0
        for rate in rates[:count]:
            above += STEP_FACTOR * rate > limit_kw
        if above <= (count + 8) // 10:
            break
        limit_kw *= 1.5
    return limit_kw


@compiled
def _return_of(starts: Ints, totals: Floats, last: int, level: float, index: int, limit_kw: float) -> int:
    """Where the register is back on its old course after a glitch, or 0. A new meter that creeps up to it is not."""
    for later in range(index + 1, min(index + 1000, len(totals))):
        if starts[later] - starts[index] > RETURN_S:
            break
        on_course = 0 <= totals[later] - level <= limit_kw * (starts[later] - starts[last]) / HOUR
        leap = abs(totals[later] - totals[later - 1]) > limit_kw * (starts[later] - starts[later - 1]) / HOUR
        if on_course:
            return later if leap or later == index + 1 or totals[later - 1] == 0 else 0
    return 0


@compiled
def _wrapped(level: float, total: float, most: float) -> float:
    """The energy if the dial went past its end, else NaN."""
    for dial in DIALS_KWH:
        if 0 <= total < level / 2 and level < dial and dial - level + total <= min(most, dial / 10):
            return float(dial - level + total)
    return np.nan
