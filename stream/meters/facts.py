"""What the meters table says of a meter. The table may have changed since the meter's last reading."""

from metercast.stream.jit import compiled
from metercast.stream.meters.layout import NO_RATING, Facts, MeterState

HOUSEHOLD_KW = 30.0  # A home that has been idle for weeks can still draw this much, as when a car is plugged in.


@compiled
def copy_meter_settings(meter: MeterState, facts: Facts) -> None:
    meter.facts.multiplier = facts.multiplier
    meter.facts.calendar = facts.calendar
    meter.facts.zone_hours = facts.zone_hours
    meter.facts.station = facts.station
    meter.facts.rating_kw = facts.rating_kw


@compiled
def plausible_kw(meter: MeterState) -> float:
    """Return the rate up to which a reading is believed, however little the meter has used before."""
    return HOUSEHOLD_KW if meter.facts.rating_kw == NO_RATING else float(meter.facts.rating_kw)
