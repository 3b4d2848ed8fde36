"""From one channel's interval energy, register totals or power samples to the energy of equal slots.

The engine does this on a meter's log, and the file reader on its whole series.
"""

import numpy as np

from metercast.stream.arrays import Records
from metercast.stream.calendar import HOUR
from metercast.stream.ingest.registers.steps import SKIPPED, register_steps
from metercast.stream.jit import compiled, kernel
from metercast.stream.meters.layout import HISTORY_HOURS
from metercast.stream.readings import ENERGY, EXPORT, REGISTER

TALLY = np.dtype([("kwh", "<f8"), ("covered_s", "<i8"), ("estimated", "?")], align=True)

LONGEST_STEP_S = HOUR + HOUR // 10  # a power is held this long; a register's energy over longer is an estimate
LONGEST_GAP_S = HISTORY_HOURS * HOUR  # that a register's energy is spread over


@kernel
def slot_for(step_s: int) -> int:
    """The length of slots for totals or samples this far apart. Finer ones would show a shape that nobody measured."""
    return 900 if step_s < 1500 else 1800 if step_s < 2700 else HOUR


@kernel
def integrate(entries: Records, kind: int, first_s: int, slot_s: int, slots: Records, exports: bool = False) -> None:
    """Add a channel's ENTRY rows, in time order, to TALLY slots that start at `first_s`. Export counts as negative."""
    starts = entries["start"].astype(np.int64)
    values = entries["value"].copy()
    channel = entries[0].channel
    steps = register_steps(starts, values, channel, exports) if kind == REGISTER else values
    last = 0
    for index in range(kind != ENERGY, len(entries)):
        start = starts[last]
        end = starts[index]
        estimated = entries[last].estimated
        if kind == ENERGY:
            start = end
            end = end + entries[index].interval_s
            kwh = values[index]
            estimated = entries[index].estimated
        elif kind == REGISTER:
            kwh = steps[index]
            estimated = estimated or entries[index].estimated or end - start > LONGEST_STEP_S
            if kwh == SKIPPED:
                continue
        else:
            kwh = values[last] * (end - start) / HOUR
        if 0 < end - start <= (LONGEST_GAP_S if kind == REGISTER else LONGEST_STEP_S):
            _spread(-abs(kwh) if channel == EXPORT else kwh, start - first_s, end - first_s, estimated, slot_s, slots)
        last = index


@compiled
def _spread(kwh: float, start: int, end: int, estimated: bool, slot_s: int, slots: Records) -> None:
    for number in range(max(start // slot_s, 0), min((end - 1) // slot_s + 1, len(slots))):
        slot = slots[number]
        seconds = min(end, (number + 1) * slot_s) - max(start, number * slot_s)
        slot.kwh += kwh * seconds / (end - start)
        slot.covered_s += seconds
        slot.estimated |= estimated
