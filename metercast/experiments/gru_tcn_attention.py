"""`gru-tcn-attention` and its ablations on four grids: errors, peak hours, Monte Carlo intervals and cost."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from metercast.experiments.lab import MIN_MAX, Lab, Series, Table, scores
from metercast.models.evaluation.backtest import Backtest
from metercast.models.evaluation.cost import cost_of
from metercast.models.folder import SavedModel
from metercast.models.point.model import PointModel

STEPS = 1000
PARTS = ("gru", "tcn", "attention")
# The paper's accuracy, recall, F1 and AUC, as far as its text gives them.
PAPER = {"GEFCom2014": "96.2, 94.3, 91.9, 92.3", "ERCOT": "97.8, 94.4, 94.1, 95.9", "AEMO": "97.8", "NYISO": ""}


def run(lab: Lab) -> Iterator[Table]:
    errors: dict[str, dict[str, str]] = defaultdict(dict)
    peaks: dict[str, dict[str, str]] = defaultdict(dict, paper=PAPER)
    costs: dict[str, dict[str, str]] = {}
    errors["paper"] = dict.fromkeys(PAPER, "under 4%")
    intervals = []
    for grid, series in _grids(lab):
        for name, saved in _models(lab, series, ablate=not (lab.quick and costs)):
            result = series.backtest(saved)
            errors[name][grid] = _errors(result, "model")
            costs.setdefault(name, _cost(saved, result))
            if name in ("all three", "`hybrid`"):
                peaks[name][grid] = _peaks(result, "model")
            if name == "all three":
                intervals.append({"": grid} | _intervals(saved, result))
        errors["last hour repeated"][grid] = _errors(result, "last_hour")
        peaks["last hour repeated"][grid] = _peaks(result, "last_hour")
    yield _table("Next hour: MAPE (RMSE in MWh)", errors)
    yield _table("Peak hours: accuracy, recall, F1 and AUC in percent", peaks)
    yield Table("Monte Carlo dropout: the share of hours from q10 to q90", intervals)
    yield _table("Cost, on GEFCom2014", {"paper": {"parameters": "327,870,000", "FLOPs": "3,230,000,000"}} | costs)


def _grids(lab: Lab) -> Iterator[tuple[str, Series]]:
    yield "GEFCom2014", lab.series(lab.read("grids/gefcom2014_l"), "Etc/GMT+5", "US")
    yield "ERCOT", lab.series(lab.read("grids/ercot", meter_id=["ERCOT"]), "America/Chicago", "US")
    yield "AEMO", lab.series(lab.read("grids/aemo"), "Australia/Adelaide", "AU-SA")
    zones = lab.read("grids/nyiso")
    state = zones.groupby("timestamp")["kwh"].sum(min_count=zones["meter_id"].nunique())
    yield "NYISO", lab.series(state.reset_index().assign(meter_id="NYISO"), "America/New_York", "US")


def _models(lab: Lab, series: Series, ablate: bool) -> Iterator[tuple[str, SavedModel]]:
    for count in (3, 2, 1) if ablate else (3,):
        for parts in combinations(PARTS, count):
            options = {part: part in parts for part in PARTS}
            name = "all three" if count == len(PARTS) else " + ".join(parts)
            yield name, lab.train("gru-tcn-attention", series, STEPS, MIN_MAX, **options)
    yield "`hybrid`", lab.shipped()


def _errors(result: Backtest, forecaster: str) -> str:
    errors = scores(result.by(), forecaster)
    return f"{errors['mape']:.2f}% ({errors['rmse'] / 1000:,.1f})"


def _peaks(result: Backtest, forecaster: str) -> str:
    return ", ".join(f"{100 * share:.1f}" for share in scores(result.peaks(), forecaster).values())


def _intervals(saved: SavedModel, result: Backtest) -> dict[str, str]:
    assert isinstance(saved.model, PointModel)
    windows, targets = result.sample
    lower, upper = np.quantile(saved.model.draws(windows, 1)[:, :, 0], [0.1, 0.9], axis=1)
    inside = (lower <= targets[:, 0]) & (targets[:, 0] <= upper)
    return {"of the draws": f"{inside.mean():.0%}", "scaled on validation": f"{scores(result.by())['coverage']:.0%}"}


def _cost(saved: SavedModel, result: Backtest) -> dict[str, str]:
    cost = cost_of(saved, result.sample.windows)
    titles = {"parameters": "parameters", "flops": "FLOPs", "training_s": "training s", "inference_us": "µs a forecast"}
    return {title: f"{cost[name]:,.0f}" for name, title in titles.items() if np.isfinite(cost[name])}


def _table(title: str, rows: dict[str, dict[str, str]]) -> Table:
    return Table(title, [{"": name} | cells for name, cells in rows.items()])
