"""Noticing a register that is sent as interval energy. Its forecasts would be thousands of times too large."""

import numpy as np

from metercast.stream.calendar import DAY
from metercast.stream.ingest.clock_jumps import has_never_jumped
from metercast.stream.ingest.registers.raw_readings import clear_raw_readings
from metercast.stream.jit import compiled
from metercast.stream.meters.channels import forget_channel
from metercast.stream.meters.history import mask_hours_from
from metercast.stream.meters.layout import NEVER, MeterState
from metercast.stream.meters.rules import Rules
from metercast.stream.meters.slots import empty_ring, ring_of
from metercast.stream.meters.store import PagePool
from metercast.stream.readings import CHANNELS, ENERGY, EXPORT, Reading

REGISTER_RISES = 24  # This many new highs over a day or more, with hardly a fall between them, show a register.
FALL_COST = 4  # A fall cancels this many highs.
# A new meter is known sooner: after this many hours, if it has crept up by less than this share, as no load does.
CREEP_HOURS = 6
CREEP_SHARE = 0.03
# A refused meter's count of highs is set far above any that it could reach, and falls count it down again.
REFUSED = 255


@compiled
def follow_rise(meter: MeterState, kwh: float, hour: int) -> None:
    """Count the meter's newest energy as a new high or a fall."""
    rising = meter.rising
    kwh = float(np.float32(kwh))  # as it is stored, so that a repeated value is no rise
    if rising.first_hour != NEVER and kwh > rising.highest_kwh:
        rising.highest_kwh = kwh
        rising.highs = min(rising.highs + 1, 2 * REGISTER_RISES)
    elif rising.first_hour == NEVER or kwh < rising.highest_kwh:
        rising.highs = max(rising.highs - FALL_COST, 0)
        if not rising.highs:
            rising.highest_kwh = rising.first_kwh = kwh
            rising.first_hour = hour


@compiled
def looks_like_register(meter: MeterState, kwh: float, hour: int) -> bool:
    """True if the meter's energy, up to this newest one, has only risen for longer than a load would."""
    rising = meter.rising
    hours = hour - rising.first_hour
    is_new_meter = has_never_jumped(meter) and rising.first_hour == meter.jump.to_hour
    creeps = min(hours, rising.highs) >= CREEP_HOURS and rising.highest_kwh < (1 + CREEP_SHARE) * rising.first_kwh
    return (is_new_meter and creeps) or (hours >= DAY and rising.highs >= REGISTER_RISES and kwh > 0)


@compiled
def refuse_as_register(meter: MeterState, pool: PagePool, rules: Rules) -> None:
    """Refuse the meter's energy from now on, and mask the hours that it has spoilt."""
    meter.rising.highs = REFUSED
    mask_hours_from(meter, meter.rising.first_hour)
    empty_ring(ring_of(meter, pool, rules))
    clear_raw_readings(meter, pool)
    for channel in range(len(CHANNELS)):  # Sent again as a register, it must not rank below this energy.
        forget_channel(meter, channel)


@compiled
def follow_refused(meter: MeterState, reading: Reading) -> None:
    """Lift a meter's refusal once its energy halves, or falls a few times in a row, which shows a real load."""
    if not is_refused(meter, reading) or reading.channel == EXPORT:
        return
    rising = meter.rising
    if np.float32(reading.value) >= rising.highest_kwh:
        rising.highest_kwh = reading.value
        rising.highs = REFUSED
    elif reading.value != 0 and not np.isnan(reading.value):
        rising.highs -= FALL_COST if reading.value < rising.highest_kwh / 2 else 1
    if not is_refused(meter, reading):
        rising.highs = 0
        rising.first_hour = NEVER


@compiled
def is_refused(meter: MeterState, reading: Reading) -> bool:
    """True for any energy of a refused meter. Its export alone would pass for the net energy."""
    return reading.kind == ENERGY and meter.rising.highs > REFUSED - FALL_COST
