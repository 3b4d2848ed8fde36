"""Which series counts, where a meter tells the same energy in several ways.

The most exact one does: interval energy, then a register, then power; and of one kind, net before import and export.
"""

import numpy as np

from metercast.stream.ingest.registers.integration import LONGEST_STEP_S
from metercast.stream.ingest.registers.raw_readings import drop_channel, raw_readings_of
from metercast.stream.jit import compiled
from metercast.stream.meters.channels import forget_channel, has_channel, is_live, note_channel, note_register_stamp
from metercast.stream.meters.layout import MeterState
from metercast.stream.meters.rules import Rules
from metercast.stream.meters.store import PagePool
from metercast.stream.readings import CHANNELS, ENERGY, NET, POWER, REGISTER, Reading

SAME_READ_S = 60  # Totals that are closer together belong to one read of the meter.


@compiled
def is_best_source(meter: MeterState, reading: Reading, pool: PagePool, rules: Rules, hour: int) -> bool:
    """True unless a live series of the meter tells the same energy more exactly."""
    if np.isnan(reading.value):
        return _is_gap_in_source(meter, reading)
    for channel in range(len(CHANNELS)):
        is_live_rival = _is_rival(meter, reading, channel) and is_live(meter, rules, channel, hour)
        if is_live_rival and _gives_way(meter, reading, pool, channel):
            return False
    return True


@compiled
def take_as_source(meter: MeterState, reading: Reading, pool: PagePool, hour: int) -> None:
    """Make the reading's series the one that counts, and drop its rivals. A null displaces nothing."""
    if np.isnan(reading.value):
        return
    for channel in range(len(CHANNELS)):
        if _is_rival(meter, reading, channel):
            forget_channel(meter, channel)
            drop_channel(meter, pool, channel)
    note_channel(meter, reading, hour)


@compiled
def note_passed_over(meter: MeterState, reading: Reading) -> None:
    """Remember a total that gave way to power samples. If another follows it soon enough, the register takes over."""
    if reading.kind != REGISTER or np.isnan(reading.value) or _since_last_total(meter, reading) <= LONGEST_STEP_S:
        return
    for channel in range(len(CHANNELS)):
        if _is_rival(meter, reading, channel) and meter.channels.kind[channel] == POWER:
            note_register_stamp(meter, reading.start)


@compiled
def _is_gap_in_source(meter: MeterState, null: Reading) -> bool:
    """True if a null belongs to the series that counts. For a meter with none, that is net interval energy."""
    if has_channel(meter, null.channel):
        return bool(meter.channels.kind[null.channel] == null.kind)
    return null.kind == ENERGY and null.channel == NET and not meter.raw.count


@compiled
def _rank(kind: int, channel: int) -> int:
    """Return a series' place in the order of exactness, the most exact lowest."""
    return 2 * kind + (channel != NET)


@compiled
def _is_rival(meter: MeterState, reading: Reading, channel: int) -> bool:
    """True if what the meter has on this channel tells some of the reading's energy in another way."""
    one_is_net = channel == NET or reading.channel == NET
    overlaps = one_is_net or channel == reading.channel
    is_other_way = _rank(meter.channels.kind[channel], channel) != _rank(reading.kind, reading.channel)
    return has_channel(meter, channel) and overlaps and is_other_way


@compiled
def _gives_way(meter: MeterState, reading: Reading, pool: PagePool, channel: int) -> bool:
    """True if this channel's rival is more exact. A register read too seldom to tell hours ranks below power."""
    rival_kind = meter.channels.kind[channel]
    if reading.kind == REGISTER and rival_kind == POWER:
        return not SAME_READ_S <= _since_last_total(meter, reading) <= LONGEST_STEP_S
    if reading.kind == POWER and rival_kind == REGISTER:
        return _is_read_often(meter, pool, channel, reading.start)
    return _rank(rival_kind, channel) < _rank(reading.kind, reading.channel)


@compiled
def _since_last_total(meter: MeterState, total: Reading) -> int:
    return abs(total.start - meter.channels.register_start)


@compiled
def _is_read_often(meter: MeterState, pool: PagePool, channel: int, now_s: int) -> bool:
    """True if two of the channel's totals lie close together, or if the newest still has the time to be followed."""
    later_s = now_s
    for total in raw_readings_of(meter, pool)[::-1]:
        if total.channel == channel:
            if later_s - total.start <= LONGEST_STEP_S:
                return True
            later_s = total.start
    return False
