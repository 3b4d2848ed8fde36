"""The model step alone: from windows with full history to forecasts, the network's input features included.

usage: python -m benchmarks.model [--device auto] [--horizon 1]
"""

import argparse
import time

from models.devices import choose_device
from models.folder import load_model
from producers.simulator import simulate
from stream.calendar import Calendar
from stream.ingest import Ingest, Receipt
from stream.settings import EngineSettings
from stream.site import Site
from stream.store import MeterStore
from stream.windows import join_windows

START, SECONDS = 1_767_571_200, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--horizon", type=int, default=1)
    arguments = parser.parse_args()
    model, calendar, store = load_model("hybrid").on(choose_device(arguments.device)), Calendar(), MeterStore()
    ingest = Ingest(Site(EngineSettings()), first_origin=calendar.hour_of(START) + 21 * 24)
    batches = simulate(341, 22, START, 900, 7, calendar)
    windows = join_windows([part for readings in batches for part in ingest.windows(store, readings, Receipt())])
    model.predict(windows, arguments.horizon)
    began, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < SECONDS:
        count += len(model.predict(windows, arguments.horizon))
    print(f"{count / seconds:,.0f} windows a second on {model.device}, {arguments.horizon} h ahead")


if __name__ == "__main__":
    main()
