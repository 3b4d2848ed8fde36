"""The engine alone: an hour of 15-minute readings, already in columns, to forecasts, for meters with full history.

usage: python -m benchmarks.engine [--device auto] [--batch-size 8192] [METERS...]
"""

import argparse
import time

from benchmarks import fleet
from metercast.models.devices import choose_device
from metercast.models.folder import load_model
from metercast.stream.arrays import Floats
from metercast.stream.engine import Engine
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Site
from metercast.stream.state.transfer import unpacked
from metercast.stream.windows import Model, Windows


class Timed:
    def __init__(self, model: Model) -> None:
        self.name = model.name
        self._model = model
        self.seconds = 0.0

    def predict(self, windows: Windows, horizon: int) -> Floats:
        began = time.perf_counter()
        forecasts = self._model.predict(windows, horizon)
        self.seconds += time.perf_counter() - began
        return forecasts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("meters", type=int, nargs="*", default=[1, 1000, 100_000, 1_000_000])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--batch-size", type=int, default=EngineSettings().batch_size)
    arguments = parser.parse_args()
    model = Timed(load_model("hybrid").on(choose_device(arguments.device)))
    engine = Engine(Site(EngineSettings(batch_size=arguments.batch_size)), model)
    for meters in arguments.meters:
        store = unpacked(fleet.history(meters))
        quarters = list(fleet.readings(meters, range(8)))
        for hour in (quarters[:4], quarters[4:]):  # the first warms up
            began = time.perf_counter()
            model.seconds = 0
            count = sum(len(engine.step([(store, readings)]).forecasts) for readings in hour)
            seconds = time.perf_counter() - began
        print(f"{meters:,} meters: {count:,} forecasts in {seconds:.3f} s, {model.seconds:.3f} s of it in the model")


if __name__ == "__main__":
    main()
