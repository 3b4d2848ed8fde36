"""Which of the channels net, import and export a meter sends, of which kind, and how far each has come."""

from metercast.stream.jit import compiled
from metercast.stream.meters.layout import NEVER, MeterState
from metercast.stream.meters.rules import Rules
from metercast.stream.readings import CHANNELS, EXPORT, IMPORT, NET, Reading


@compiled
def has_channel(meter: MeterState, channel: int) -> bool:
    return bool(meter.channels.newest_hour[channel] != NEVER)


@compiled
def is_live(meter: MeterState, rules: Rules, channel: int, hour: int) -> bool:
    """True if, at this hour, the channel has not been silent for longer than a correction may take."""
    return has_channel(meter, channel) and hour - meter.channels.newest_hour[channel] <= rules.correction_hours


@compiled
def newest_hour_of_any_channel(meter: MeterState) -> int:
    newest_hour = meter.channels.newest_hour
    return int(max(newest_hour[NET], newest_hour[IMPORT], newest_hour[EXPORT]))


@compiled
def latest_hour(meter: MeterState) -> int:
    """Return how far the meter's clock has come. One channel may be ahead of the slots, which wait for both."""
    return max(meter.ring.newest_hour, newest_hour_of_any_channel(meter))


@compiled
def note_channel(meter: MeterState, reading: Reading, hour: int) -> None:
    channels = meter.channels
    channels.kind[reading.channel] = reading.kind
    channels.newest_hour[reading.channel] = max(channels.newest_hour[reading.channel], hour)


@compiled
def note_register_stamp(meter: MeterState, start: int) -> None:
    meter.channels.register_start = start


@compiled
def forget_channel(meter: MeterState, channel: int) -> None:
    meter.channels.newest_hour[channel] = NEVER


@compiled
def excuse_silence(meter: MeterState, channel: int, hours: int) -> None:
    """Do not count these hours towards the silence after which a channel is no longer waited for."""
    meter.channels.newest_hour[channel] += hours


@compiled
def rewind_channels(meter: MeterState, hour: int) -> None:
    for channel in range(len(CHANNELS)):
        meter.channels.newest_hour[channel] = min(meter.channels.newest_hour[channel], hour)
