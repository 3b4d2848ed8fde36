"""The job on Quix Streams, exactly once. usage: python quix.py ADDRESS METERS reading|hour"""

import gc
import sys
import time

from job import full_window, step, trained_models
from quixstreams import Application

SECONDS = 25

address, meters, job = sys.argv[1:]
models = trained_models([f"sim-{number:08d}" for number in range(int(meters))])
count = 0
began = 0.0
gc.freeze()
app = Application(
    address,
    consumer_group=f"quix-{job}",
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    loglevel="WARNING",
    # The settings that metercast gives the same client, where they could help.
    consumer_extra_config={"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100},
    producer_extra_config={"compression.type": "lz4", "linger.ms": 100},
)


def forecast(reading, state):
    global count, began
    count = count + 1
    began = began or time.perf_counter()
    window = state.get("window") or full_window()
    result = step(reading, window, models[reading["meter_id"]], 4 if job == "hour" else 1)
    state.set("window", window)
    if count % 1000 == 0 and time.perf_counter() - began > SECONDS:
        app.stop()
    global ended
    ended = time.perf_counter()
    return result


frame = app.dataframe(app.topic("metercast.readings")).apply(forecast, stateful=True)
frame.filter(lambda result: result is not None).to_topic(app.topic(f"quix-{job}.forecasts"))
app.run(timeout=8)
print(count / (ended - began))
