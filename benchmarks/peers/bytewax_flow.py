"""The job on Bytewax, from Parquet to JSON Lines, in memory and without recovery. It prints its seconds.

usage: python bytewax_flow.py READINGS.parquet reading|hour PROCESS PROCESSES
"""

import gc
import json
import sys
import time
from pathlib import Path

import bytewax.operators as op
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from bytewax.connectors.files import FileSink
from bytewax.dataflow import Dataflow
from bytewax.testing import TestingSource, run_main
from job import READINGS_PER_FORECAST, full_window, step, trained_models

BATCH_READINGS = 2000


def read_readings(path, meter_ids):
    """Yield the readings of these meters as dictionaries, with numbers for stamps, which are the cheapest to make."""
    for batch in pyarrow.parquet.ParquetFile(path).iter_batches(columns=["meter_id", "timestamp", "kwh"]):
        own = batch.filter(pc.is_in(batch["meter_id"], meter_ids))
        yield from own.set_column(1, "timestamp", own["timestamp"].cast(pa.int64())).to_pylist()


def main(path: str, job: str, process: int, processes: int) -> None:
    # Each process takes its own meters, which spares Bytewax the cost of passing readings between them.
    all_ids = pc.unique(pyarrow.parquet.read_table(path, columns=["meter_id"])["meter_id"])
    own_ids = all_ids.to_pylist()[process::processes]
    models = trained_models(own_ids)
    source = TestingSource(read_readings(path, pa.array(own_ids)), BATCH_READINGS)
    per_forecast = READINGS_PER_FORECAST[job]
    gc.freeze()  # The garbage collector need not walk through the models.

    def forecast(window, reading):
        if window is None:
            window = full_window()
        result = step(reading, window, models[reading["meter_id"]], per_forecast)
        lines = [json.dumps(result)] if result else []
        return window, lines

    flow = Dataflow("forecast")
    readings = op.input("read", flow, source)
    by_meter = op.key_on("key", readings, lambda reading: reading["meter_id"])
    forecasts = op.stateful_flat_map("step", by_meter, forecast)
    op.output("write", forecasts, FileSink(Path(f"bytewax-{process}.jsonl")))

    began = time.perf_counter()
    run_main(flow)
    print(time.perf_counter() - began)


if __name__ == "__main__":
    path, job, process, processes = sys.argv[1:]
    main(path, job, int(process), int(processes))
