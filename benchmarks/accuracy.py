"""The shipped model further ahead, and with little history, on the public fleets' scored hours.

usage: python -m benchmarks.accuracy FLEETS_DIR [--model hybrid]
"""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import new_parser
from benchmarks.public_fleets import PublicFleet, public_fleets
from metercast.models.evaluation.backtest import Backtest, backtest
from metercast.models.evaluation.delivery import Delivery
from metercast.models.folder import load_model
from metercast.stream.calendar import HOUR
from metercast.stream.readings import Readings
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Site
from metercast.stream.windows import Model

HORIZONS = (4, 24)
HISTORY_HOURS = (1, 6, 24, 72)
SAMPLED_HOURS = 4000


def run_backtest(model: Model, fleet: PublicFleet, readings: Readings, horizon: int) -> Backtest:
    site = Site(EngineSettings(timezone=fleet.timezone, horizon=horizon))
    return backtest([readings], site, {"model": model}, [], fleet.scored_from, Delivery())


def further_ahead(model: Model, fleet: PublicFleet) -> dict[str, float]:
    scores = run_backtest(model, fleet, fleet.readings, max(HORIZONS)).by("horizon")
    figures = {}
    for horizon in HORIZONS:
        figures[f"{horizon} h ahead"] = scores.loc[("model", horizon), "scaled_mae"]
        figures[f"{horizon} h week_median"] = scores.loc[("week_median", horizon), "scaled_mae"]
        figures[f"{horizon} h coverage"] = scores.loc[("model", horizon), "coverage"]
    return figures


def with_little_history(model: Model, fleet: PublicFleet) -> dict[str, float]:
    """Forecast random scored hours from only the few hours before them, and compare with repeating the last hour."""
    scored = run_backtest(model, fleet, fleet.readings, horizon=1).freshest("model")
    targets = scored.query("scale > 0").sample(SAMPLED_HOURS, random_state=0)
    figures = {}
    for history_hours in HISTORY_HOURS:
        new_meters = as_new_meters(fleet, targets, history_hours)
        forecasts = run_backtest(model, fleet, new_meters, horizon=1).freshest("model")
        # Errors are measured in the scale that the real meter has with all its history.
        real_scales = targets[["hour", "scale"]].assign(meter_id=new_meters.meter_ids)
        forecasts = forecasts.drop(columns="scale").merge(real_scales)
        figures[f"{history_hours} h history"] = scaled_mae(forecasts, "q50") / scaled_mae(forecasts, "last_hour")
    return figures


def as_new_meters(fleet: PublicFleet, targets: pd.DataFrame, history_hours: int) -> Readings:
    """Make a meter for each target hour, which has that hour's readings and those of the hours just before it."""
    rows = fleet.readings.rows
    rows = rows[rows["start"] >= fleet.scored_from - history_hours * HOUR]
    rows_of = {meter_id: rows[rows["meter"] == meter] for meter, meter_id in enumerate(fleet.readings.meter_ids)}
    stretches = []
    for number, (meter_id, target_hour) in enumerate(zip(targets["meter_id"], targets["hour"], strict=True)):
        hours = rows_of[meter_id]["start"] // HOUR
        stretch = rows_of[meter_id][(target_hour - history_hours <= hours) & (hours <= target_hour)]
        stretch["meter"] = number
        stretches.append(stretch)
    return Readings([str(number) for number in range(len(stretches))], np.concatenate(stretches))


def scaled_mae(forecasts: pd.DataFrame, column: str) -> float:
    return ((forecasts[column] - forecasts["actual"]).abs() / forecasts["scale"]).mean()


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("fleets", type=Path)
    parser.add_argument("--model", default="hybrid")
    arguments = parser.parse_args()
    model = load_model(arguments.model).model
    figures = {}
    for fleet in public_fleets(arguments.fleets):
        figures[fleet.name] = further_ahead(model, fleet) | with_little_history(model, fleet)
    print(pd.DataFrame(figures).round(3).to_string())


if __name__ == "__main__":
    main()
