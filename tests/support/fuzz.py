"""Damaged and hostile messages among a good meter's, which must neither raise nor change that meter's forecasts.

usage: python -m tests.support.fuzz [--seeds 300] [--messages 10000]
Set NUMBA_BOUNDSCHECK=1 and a fresh NUMBA_CACHE_DIR to make the kernels check every index as well.
"""

import argparse
import json
import random
from functools import cache

import numpy as np
import pandas as pd

from metercast.consumers.messages.decoder import Decoder
from metercast.producers.records import json_rows, readings_table
from metercast.stream.meters.store import MeterStore
from metercast.stream.settings import StampSettings
from metercast.stream.state.changes import Changes
from metercast.stream.transport.interface import Messages
from tests.support.engines import forecasts_of, shipped_engine
from tests.support.feeds import T0, fleet
from tests.support.forecasts import VALUES, assert_same_forecasts

NUMBERS = [0, -0.0, 1e-320, -1, 0.5, 7, 65535, 99999.9, 1e12, -1e12, 1e38, 1e308, -1e308, 2**63, 10**30]
OTHERS = [
    None,
    True,
    "",
    "1",
    "\ud800",
    "\0",
    "x" * 300,
    [],
    {},
    [[]],
    "0001-01-01T00:00:00+23:59",
    "9999-12-31T23:59:59",
]
FIELDS = ["meter_id", "timestamp", "kwh", "register_kwh", "kw", "interval_s", "channel", "temperature_c", "estimated"]
GOOD_METER = "sim-000001"
USUAL_KINDS = {"a": "kwh", "b": "register_kwh", "c": "kw"}  # the hostile meters, and what each mostly sends
REGISTER_SIZE = 100_000
POLLS = 31

# Each of these maps a choice to its weight.
CLOCK_STEPS_S = {900: 60, 3600: 20, 7: 9, 0: 3, -5400: 5, 50_000: 1, -400_000: 1, 400_000: 1, 3e7: 0.1}
INTERVALS_S = {900: 60, 3600: 20, None: 20, 1200: 1, 60: 0.1, 1: 0.002}


def _draw(rng, weights):
    (choice,) = rng.choices(list(weights), list(weights.values()))
    return choice


class HostileMeter:
    """A meter whose records are mostly valid, and so reach the engine, with wild clocks, intervals, kinds and sizes."""

    def __init__(self, meter_id, rng, has_channels):
        self.meter_id = meter_id
        self._rng = rng
        self._has_channels = has_channels
        self._clock = T0
        self._register = 99_000.0

    def next_record(self):
        rng = self._rng
        self._clock += _draw(rng, CLOCK_STEPS_S)
        self._register = (self._register + rng.random()) % REGISTER_SIZE
        record = {"meter_id": self.meter_id, "timestamp": self._stamp()}
        kind = rng.choice(list(USUAL_KINDS.values())) if rng.random() < 0.01 else USUAL_KINDS[self.meter_id]
        record[kind] = self._value(kind)
        record["interval_s"] = _draw(rng, INTERVALS_S)
        record["channel"] = rng.choice([None, "import", "export"]) if self._has_channels else None
        if rng.random() < 0.1:
            record[rng.choice(FIELDS)] = rng.choice(NUMBERS + OTHERS)
        return record

    def _stamp(self):
        stamp = pd.Timestamp(self._clock, unit="s", tz="UTC")
        return stamp.isoformat() if self._rng.random() < 0.5 else f"{stamp:%Y-%m-%dT%H}:00:00Z"

    def _value(self, kind):
        if self._rng.random() < 0.1:
            return self._rng.choice(NUMBERS)
        return self._register if kind == "register_kwh" else self._rng.random()


def _damaged_json(rng, record):
    """Encode a record, at times inside a list, and overwrite a few bytes of every third."""
    document = [record] * rng.randrange(3) if rng.random() < 0.02 else record
    value = bytearray(json.dumps(document).encode())
    for _ in range(rng.choice([0, 0, 0, 0, 1, 3])):
        value[rng.randrange(len(value))] = rng.choice(b'0123456789e-+.,:"[]{}\\\x00\xffZ')
    return bytes(value)


def hostile_messages(rng, count, has_channels):
    """Yield keys and values. A few lack one of them, and a few have the good meter's key."""
    meters = [HostileMeter(meter_id, rng, has_channels) for meter_id in USUAL_KINDS]
    for _ in range(count):
        meter = rng.choice(meters)
        value = _damaged_json(rng, meter.next_record())
        key = _draw(rng, {meter.meter_id.encode(): 50, None: 1, GOOD_METER.encode(): 1})
        yield key, _draw(rng, {value: 200, None: 1})


@cache
def _good_meter():
    """Return the good meter's messages, and the forecasts that they give alone."""
    readings = fleet(1, 3)
    return json_rows(readings_table(readings)), forecasts_of(shipped_engine(), readings)


def _forecasts_in_random_polls(rng, messages):
    """Decode and forecast as a worker does, and check that each message is either read or rejected."""
    decoder = Decoder(StampSettings(timezone="UTC"))
    engine = shipped_engine()
    store = MeterStore()
    parts = []
    cuts = sorted(rng.sample(range(1, len(messages)), POLLS - 1))
    for offsets in np.split(np.arange(len(messages)), cuts):
        keys, values = zip(*(messages[offset] for offset in offsets), strict=True)
        decoded = decoder.decode(0, Messages(keys, values, offsets, [0] * len(keys)))
        assert len(set(decoded.sources)) + len(decoded.rejections) == len(offsets)
        for rejection in decoded.rejections:
            _, value = rejection._replace(offset=0).encode("topic", room=1 << 20)
            json.loads(value)
        Changes(store, decoded.readings.meter_ids)
        parts.append(forecasts_of(engine, decoded.readings, store=store))
    return pd.concat(parts)


def check_isolation(seed, count):
    rng = random.Random(seed)
    good_values, wanted = _good_meter()
    messages = list(hostile_messages(rng, count, has_channels=seed % 2 == 1))
    places = sorted(rng.sample(range(count), len(good_values)))
    for place, value in zip(places, good_values, strict=True):
        messages[place] = (GOOD_METER.encode(), value)
    forecasts = _forecasts_in_random_polls(rng, messages)
    assert np.isfinite(forecasts[VALUES]).all(axis=None)
    assert_same_forecasts(forecasts[forecasts["meter_id"] == GOOD_METER], wanted)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=300)
    parser.add_argument("--messages", type=int, default=10_000)
    arguments = parser.parse_args()
    for seed in range(arguments.seeds):
        check_isolation(seed, arguments.messages)
    print(f"{arguments.seeds * arguments.messages:,} messages: no crash, and no other meter's forecast changed")


if __name__ == "__main__":
    main()
