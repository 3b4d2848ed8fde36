"""The layout of state format 2, which version 0.2 wrote without a description.

This file is frozen. Its names are those of version 0.3; a later renaming belongs in `description.FORMER_NAMES`.
"""

from metercast.stream.state.description import Field, Layout, RecordLayout

# Each field has its name, type, shape and offset, and an array has its strides too.
_METER_FIELDS = (
    Field("held.start", "<i8", (3,), 0, (34,)),
    Field("held.value", "<f8", (3,), 8, (34,)),
    Field("held.meter", "<i4", (3,), 16, (34,)),
    Field("held.temperature_c", "<f4", (3,), 20, (34,)),
    Field("held.humidity_pct", "<f4", (3,), 24, (34,)),
    Field("held.interval_s", "<i2", (3,), 28, (34,)),
    Field("held.estimated", "|b1", (3,), 30, (34,)),
    Field("held.ends_message", "|b1", (3,), 31, (34,)),
    Field("held.kind", "|u1", (3,), 32, (34,)),
    Field("held.channel", "|u1", (3,), 33, (34,)),
    Field("last_start", "<i8", (), 104),
    Field("learnt_interval_s", "<i2", (), 112),
    Field("step_s", "<i2", (), 114),
    Field("step_count", "|u1", (), 116),
    Field("held_count", "|u1", (), 117),
    Field("jumped_from", "<i4", (), 120),
    Field("jumped_to", "<i4", (), 124),
    Field("muted", "<i4", (4, 2), 128, (8, 4)),
    Field("first_page", "<i4", (), 160),
    Field("page_count", "<i4", (), 164),
    Field("slots_per_hour", "<i4", (), 168),
    Field("newest", "<i4", (), 172),
    Field("closed", "<i4", (), 176),
    Field("origin", "<i4", (), 180),
    Field("hours", "<f4", (336,), 184, (4,)),
    Field("profile", "<f4", (168,), 1528, (4,)),
    Field("weather", "<i2", (2, 25), 2200, (50, 2)),
    Field("estimated", "|u1", (42,), 2300, (1,)),
    Field("pending_hour", "<i4", (), 2344),
    Field("pending", "<f4", (4,), 2348, (4,)),
    Field("pending_experts", "<f4", (6,), 2364, (4,)),
    Field("errors", "<f4", (6,), 2388, (4,)),
    Field("scored", "<f4", (), 2412),
    Field("widening", "<f4", (2,), 2416, (4,)),
    Field("bias", "<f4", (), 2424),
    Field("seen_day", "<i4", (), 2428),
    Field("late_hour", "<i4", (), 2432),
    Field("reach", "|u1", (), 2436),
    Field("kinds", "|u1", (3,), 2437, (1,)),
    Field("heard", "<i4", (3,), 2440, (4,)),
    Field("log_page", "<i4", (), 2452),
    Field("log_pages", "<i4", (), 2456),
    Field("log_count", "<i4", (), 2460),
    Field("filling_hour", "<i4", (), 2464),
    Field("filling_kwh", "<f4", (), 2468),
    Field("filling_minutes", "<i8", (), 2472),
    Field("record_kwh", "<f4", (), 2480),
    Field("rising_from_kwh", "<f4", (), 2484),
    Field("rising_from", "<i4", (), 2488),
    Field("records", "|u1", (), 2492),
    Field("multiplier", "<f8", (), 2496),
    Field("calendar", "<i4", (), 2504),
    Field("station", "<i4", (), 2508),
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
