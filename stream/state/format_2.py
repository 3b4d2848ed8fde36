"""The layout of state format 2, which version 0.2 wrote without a description.

This file is frozen. Its names are those of version 0.3; a later renaming belongs in `description.FORMER_NAMES`.
"""

from metercast.stream.state.description import Field, Layout, RecordLayout

# Each field has its name, type, shape and offset, and an array has its strides too.
_METER_FIELDS = (
    Field("held.readings.start", "<i8", (3,), 0, (34,)),
    Field("held.readings.value", "<f8", (3,), 8, (34,)),
    Field("held.readings.meter", "<i4", (3,), 16, (34,)),
    Field("held.readings.temperature_c", "<f4", (3,), 20, (34,)),
    Field("held.readings.humidity_pct", "<f4", (3,), 24, (34,)),
    Field("held.readings.interval_s", "<i2", (3,), 28, (34,)),
    Field("held.readings.estimated", "|b1", (3,), 30, (34,)),
    Field("held.readings.ends_message", "|b1", (3,), 31, (34,)),
    Field("held.readings.kind", "|u1", (3,), 32, (34,)),
    Field("held.readings.channel", "|u1", (3,), 33, (34,)),
    Field("interval.last_start", "<i8", (), 104),
    Field("channels.register_start", "<i8", (), 104),  # Version 0.2 kept both stamps in one place.
    Field("interval.learnt_s", "<i2", (), 112),
    Field("interval.step_s", "<i2", (), 114),
    Field("interval.step_count", "|u1", (), 116),
    Field("held.count", "|u1", (), 117),
    Field("jump.from_hour", "<i4", (), 120),
    Field("jump.to_hour", "<i4", (), 124),
    Field("jump.muted", "<i4", (4, 2), 128, (8, 4)),
    Field("pages.ring.first", "<i4", (), 160),
    Field("pages.ring.count", "<i4", (), 164),
    Field("ring.slots_per_hour", "<i4", (), 168),
    Field("ring.newest_hour", "<i4", (), 172),
    Field("history.closed_hour", "<i4", (), 176),
    Field("coverage.origin", "<i4", (), 180),
    Field("history.kwh", "<f4", (336,), 184, (4,)),
    Field("history.profile", "<f4", (168,), 1528, (4,)),
    Field("weather.tenths", "<i2", (2, 25), 2200, (50, 2)),
    Field("history.estimated", "|u1", (42,), 2300, (1,)),
    Field("blend.pending_hour", "<i4", (), 2344),
    Field("blend.pending", "<f4", (4,), 2348, (4,)),
    Field("blend.pending_experts", "<f4", (6,), 2364, (4,)),
    Field("blend.errors", "<f4", (6,), 2388, (4,)),
    Field("blend.scored_hours", "<f4", (), 2412),
    Field("blend.widening", "<f4", (2,), 2416, (4,)),
    Field("blend.bias", "<f4", (), 2424),
    Field("activity.seen_day", "<i4", (), 2428),
    Field("coverage.late_hour", "<i4", (), 2432),
    Field("coverage.published_horizon", "|u1", (), 2436),
    Field("channels.kind", "|u1", (3,), 2437, (1,)),
    Field("channels.newest_hour", "<i4", (3,), 2440, (4,)),
    Field("pages.raw.first", "<i4", (), 2452),
    Field("pages.raw.count", "<i4", (), 2456),
    Field("raw.count", "<i4", (), 2460),
    Field("backfill.hour", "<i4", (), 2464),
    Field("backfill.kwh", "<f4", (), 2468),
    Field("backfill.minutes", "<i8", (), 2472),
    Field("rising.highest_kwh", "<f4", (), 2480),
    Field("rising.first_kwh", "<f4", (), 2484),
    Field("rising.first_hour", "<i4", (), 2488),
    Field("rising.highs", "|u1", (), 2492),
    Field("facts.multiplier", "<f8", (), 2496),
    Field("facts.calendar", "<i4", (), 2504),
    Field("facts.station", "<i4", (), 2508),
)
_PAGE_FIELDS = (
    Field("slots.kwh", "<f4", (16,), 0, (5,)),
    Field("slots.flags", "|u1", (16,), 4, (5,)),
    Field("raw_readings.value", "<f8", (5,), 0, (16,)),
    Field("raw_readings.start", "<u4", (5,), 8, (16,)),
    Field("raw_readings.interval_s", "<i2", (5,), 12, (16,)),
    Field("raw_readings.channel", "|u1", (5,), 14, (16,)),
    Field("raw_readings.estimated", "|b1", (5,), 15, (16,)),
)

FORMAT_2_LAYOUT = Layout(meter=RecordLayout(2512, _METER_FIELDS), page=RecordLayout(80, _PAGE_FIELDS))
