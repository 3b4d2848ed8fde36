"""Bringing a meter up to date with the meters table, which may have changed since its last reading."""

from metercast.stream.jit import compiled
from metercast.stream.meters.layout import Facts, MeterState


@compiled
def copy_meter_settings(meter: MeterState, facts: Facts) -> None:
    meter.facts.multiplier = facts.multiplier
    meter.facts.calendar = facts.calendar
    meter.facts.zone_hours = facts.zone_hours
    meter.facts.station = facts.station
