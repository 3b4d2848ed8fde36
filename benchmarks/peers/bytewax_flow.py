"""The job on Bytewax, from Parquet to JSON Lines, in memory and without recovery.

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
from job import full_window, step, trained_models

path = sys.argv[1]
job = sys.argv[2]
process = int(sys.argv[3])
processes = int(sys.argv[4])
# Each process takes its own meters, which spares Bytewax the cost of passing readings between them.
meter_ids = pc.unique(pyarrow.parquet.read_table(path, columns=["meter_id"])[0]).to_pylist()[process::processes]
models = trained_models(meter_ids)
own = pa.array(meter_ids)
gc.freeze()


def readings():
    for batch in pyarrow.parquet.ParquetFile(path).iter_batches(columns=["meter_id", "timestamp", "kwh"]):
        batch = batch.filter(pc.is_in(batch["meter_id"], own))
        yield from batch.set_column(1, "timestamp", batch["timestamp"].cast(pa.int64())).to_pylist()


def forecast(window, reading):
    window = window or full_window()
    result = step(reading, window, models[reading["meter_id"]], 4 if job == "hour" else 1)
    return window, [json.dumps(result)] if result else []


flow = Dataflow("forecast")
keyed = op.key_on("key", op.input("read", flow, TestingSource(readings(), 2000)), lambda reading: reading["meter_id"])
op.output("write", op.stateful_flat_map("step", keyed, forecast), FileSink(Path(f"bytewax-{process}.jsonl")))
began = time.perf_counter()
run_main(flow)
print(time.perf_counter() - began)
