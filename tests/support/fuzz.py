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
from tests.support.forecasts import assert_same_forecasts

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


def hostile(rng, count):
    """Most are valid, so that they reach the engine: wild clocks, intervals, kinds and sizes."""
    clocks = dict.fromkeys("abc", T0)
    totals = dict.fromkeys("abc", 99_000.0)
    for _ in range(count):
        meter_id = rng.choice("abc")
        clocks[meter_id] += rng.choices(
            [900, 3600, 7, 0, -5400, 50_000, -400_000, 400_000, 3e7], [60, 20, 9, 3, 5, 1, 1, 1, 0.1]
        )[0]
        totals[meter_id] = (totals[meter_id] + rng.random()) % 100_000
        record = {"meter_id": meter_id, "timestamp": pd.Timestamp(clocks[meter_id], unit="s", tz="UTC").isoformat()}
        record["timestamp"] = record["timestamp"] if rng.random() < 0.5 else record["timestamp"][:14] + "00:00Z"
        kind = rng.choice(FIELDS[2:5]) if rng.random() < 0.01 else FIELDS[2 + "abc".index(meter_id)]
        record[kind] = (
            rng.choice(NUMBERS) if rng.random() < 0.1 else totals[meter_id] if "reg" in kind else rng.random()
        )
        record["interval_s"] = rng.choices([900, 3600, None, 1200, 60, 1], [60, 20, 20, 1, 0.1, 0.002])[0]
        record["channel"] = rng.choice([None, "import", "export"]) if count % 2 else None
        if rng.random() < 0.1:
            record[rng.choice(FIELDS)] = rng.choice(NUMBERS + OTHERS)
        value = bytearray(json.dumps([record] * rng.randrange(3) if rng.random() < 0.02 else record).encode())
        for _ in range(rng.choice([0, 0, 0, 0, 1, 3])):
            value[rng.randrange(len(value))] = rng.choice(b'0123456789e-+.,:"[]{}\\\x00\xffZ')
        yield rng.choice([meter_id.encode()] * 50 + [None, b"sim-000001"]), rng.choice([bytes(value)] * 200 + [None])


@cache
def _good():
    readings = fleet(1, 3)
    return json_rows(readings_table(readings)), forecasts_of(shipped_engine(), readings)


def check_isolation(seed, count):
    rng = random.Random(seed)
    (good, wanted) = _good()
    messages = list(hostile(rng, count + seed % 2))
    for place, value in zip(sorted(rng.sample(range(count), len(good))), good, strict=True):
        messages[place] = b"sim-000001", value
    decoder = Decoder(StampSettings(timezone="UTC"), True)
    engine = shipped_engine()
    store = MeterStore()
    parts = []
    for indices in np.split(np.arange(len(messages)), sorted(rng.sample(range(1, count), 30))):
        decoded = decoder.decode(0, Messages(*zip(*(messages[index] for index in indices), strict=True), indices))
        assert len({*decoded.sources}) + len(decoded.rejections) == len(indices)
        for rejection in decoded.rejections:
            json.loads(rejection._replace(offset=0).encode("topic"))
        Changes(store, decoded.readings.meter_ids)
        parts.append(forecasts_of(engine, decoded.readings, store=store))
    forecasts = pd.concat(parts)
    assert np.isfinite(forecasts[["kwh", "q10", "q50", "q90"]]).all(axis=None)
    assert not forecasts.duplicated(["meter_id", "target_start", "horizon"]).any()
    assert_same_forecasts(forecasts[forecasts["meter_id"] == "sim-000001"], wanted)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=300)
    parser.add_argument("--messages", type=int, default=10_000)
    arguments = parser.parse_args()
    for seed in range(arguments.seeds):
        check_isolation(seed, arguments.messages)
    print(f"{arguments.seeds * arguments.messages:,} messages: no crash, and no other meter's forecast changed")
