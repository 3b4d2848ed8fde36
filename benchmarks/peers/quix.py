"""The job on Quix Streams, exactly once. It prints its readings a second.

usage: python quix.py ADDRESS METERS reading|hour
"""

import gc
import sys
import time

from job import READINGS_PER_FORECAST, full_window, step, trained_models
from quixstreams import Application

SECONDS = 25
IDLE_SECONDS = 8  # It also stops when the topic has been read to its end.
READINGS_BETWEEN_CHECKS = 1000


def main(address: str, meters: int, job: str) -> None:
    models = trained_models([f"sim-{number:08d}" for number in range(meters)])
    per_forecast = READINGS_PER_FORECAST[job]
    gc.freeze()  # The garbage collector need not walk through the models.
    app = Application(
        address,
        consumer_group=f"quix-{job}",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        loglevel="WARNING",
        # These are the settings that metercast gives the same client, where they could help.
        consumer_extra_config={"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100},
        producer_extra_config={"compression.type": "lz4", "linger.ms": 100},
    )

    # The clock runs from the first reading to the last, so that starting and stopping do not count.
    readings = 0
    began = 0.0
    ended = 0.0

    def forecast(reading, state):
        nonlocal readings, began, ended
        if readings == 0:
            began = time.perf_counter()
        readings += 1
        window = state.get("window")
        if window is None:
            window = full_window()
        result = step(reading, window, models[reading["meter_id"]], per_forecast)
        state.set("window", window)
        if readings % READINGS_BETWEEN_CHECKS == 0 and time.perf_counter() - began > SECONDS:
            app.stop()
        ended = time.perf_counter()
        return result

    results = app.dataframe(app.topic("metercast.readings")).apply(forecast, stateful=True)
    results.filter(lambda result: result is not None).to_topic(app.topic(f"quix-{job}.forecasts"))
    app.run(timeout=IDLE_SECONDS)
    print(readings / (ended - began))


if __name__ == "__main__":
    address, meters, job = sys.argv[1:]
    main(address, int(meters), job)
