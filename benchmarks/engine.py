"""The engine alone: an hour of 15-minute readings, already in columns, to forecasts, for meters with full history.

usage: python -m benchmarks.engine [--device auto] [--batch-size 8192] [METERS...]
"""

import time

from benchmarks import fleet
from benchmarks.commands import new_parser
from metercast.models.devices import choose_device
from metercast.models.folder import load_model
from metercast.stream.arrays import Floats
from metercast.stream.engine import Engine
from metercast.stream.readings import Readings
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Site
from metercast.stream.state.transfer import unpacked
from metercast.stream.windows import Model, Windows


class TimedModel:
    """A model that adds up the time that it takes."""

    def __init__(self, model: Model) -> None:
        self.name = model.name
        self._model = model
        self.seconds = 0.0

    def predict(self, windows: Windows, horizon: int) -> Floats:
        began = time.perf_counter()
        forecasts = self._model.predict(windows, horizon)
        self.seconds += time.perf_counter() - began
        return forecasts


def measure(engine: Engine, model: TimedModel, meters: int) -> None:
    store = unpacked(fleet.history(meters))
    warm_up_hour = list(fleet.readings(meters, quarters=range(4)))
    timed_hour = list(fleet.readings(meters, quarters=range(4, 8)))

    def count_forecasts(hour: list[Readings]) -> int:
        return sum(len(engine.step([(store, readings)]).forecasts) for readings in hour)

    count_forecasts(warm_up_hour)
    model.seconds = 0
    began = time.perf_counter()
    forecasts = count_forecasts(timed_hour)
    seconds = time.perf_counter() - began
    print(f"{meters:,} meters: {forecasts:,} forecasts in {seconds:.3f} s, {model.seconds:.3f} s of it in the model")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("meters", type=int, nargs="*", default=[1, 1000, 100_000, 1_000_000])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--batch-size", type=int, default=EngineSettings().batch_size)
    arguments = parser.parse_args()
    model = TimedModel(load_model("hybrid").on(choose_device(arguments.device, print)))
    engine = Engine(Site(EngineSettings(batch_size=arguments.batch_size)), model)
    for meters in arguments.meters:
        measure(engine, model, meters)


if __name__ == "__main__":
    main()
