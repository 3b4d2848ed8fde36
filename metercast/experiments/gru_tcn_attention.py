"""`gru-tcn-attention` and its ablations on four grids: errors, peak hours, Monte Carlo intervals and cost."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from metercast.experiments.lab import MIN_MAX, Lab, Row, Series, Table, measures_of
from metercast.models.evaluation.backtest import Backtest
from metercast.models.evaluation.cost import cost_of
from metercast.models.folder import SavedModel
from metercast.models.point.model import PointModel

STEPS = 1000
PARTS = ("gru", "tcn", "attention")
FULL_MODEL = "all three"
HYBRID = "`hybrid`"
LAST_HOUR = "last hour repeated"

# These are the paper's accuracy, recall, F1 and AUC, as far as its text gives them.
PAPER_PEAKS = {"GEFCom2014": "96.2, 94.3, 91.9, 92.3", "ERCOT": "97.8, 94.4, 94.1, 95.9", "AEMO": "97.8", "NYISO": ""}
PAPER_ERRORS = dict.fromkeys(PAPER_PEAKS, "under 4%")
PAPER_COST = {"parameters": "327,870,000", "FLOPs": "3,230,000,000"}
COST_TITLES = {
    "parameters": "parameters",
    "flops": "FLOPs",
    "training_s": "training s",
    "inference_us": "µs a forecast",
}


def run(lab: Lab) -> Iterator[Table]:
    # Each of these holds a table's rows, by their names.
    errors: dict[str, Row] = defaultdict(dict, paper=PAPER_ERRORS)
    peaks: dict[str, Row] = defaultdict(dict, paper=PAPER_PEAKS)
    costs = {"paper": PAPER_COST}
    intervals = {}
    for number, (grid, series) in enumerate(_grids(lab)):
        is_first_grid = number == 0
        for name, saved in _models(lab, series, with_ablations=is_first_grid or not lab.quick):
            result = series.backtest(saved)
            errors[name][grid] = _errors_cell(result, "model")
            if is_first_grid:
                costs[name] = _cost_row(saved, result)
            if name in (FULL_MODEL, HYBRID):
                peaks[name][grid] = _peaks_cell(result, "model")
            if name == FULL_MODEL:
                intervals[grid] = _coverage_row(saved, result)
            if name == HYBRID:
                errors[LAST_HOUR][grid] = _errors_cell(result, "last_hour")
                peaks[LAST_HOUR][grid] = _peaks_cell(result, "last_hour")
    yield _table("Next hour: MAPE (RMSE in MWh)", errors)
    yield _table("Peak hours: accuracy, recall, F1 and AUC in percent", peaks)
    yield _table("Monte Carlo dropout: the share of hours from q10 to q90", intervals)
    yield _table("Cost, on GEFCom2014", costs)


def _grids(lab: Lab) -> Iterator[tuple[str, Series]]:
    yield "GEFCom2014", lab.series(lab.read("grids/gefcom2014_l"), "Etc/GMT+5", "US")
    yield "ERCOT", lab.series(lab.read("grids/ercot", meter_id="ERCOT"), "America/Chicago", "US")
    yield "AEMO", lab.series(lab.read("grids/aemo"), "Australia/Adelaide", "AU-SA")
    # New York's load is the sum of its zones, in the hours that all of them have.
    zones = lab.read("grids/nyiso")
    state = zones.groupby("timestamp")["kwh"].sum(min_count=zones["meter_id"].nunique())
    yield "NYISO", lab.series(state.reset_index().assign(meter_id="NYISO"), "America/New_York", "US")


def _models(lab: Lab, series: Series, with_ablations: bool) -> Iterator[tuple[str, SavedModel]]:
    yield FULL_MODEL, lab.train("gru-tcn-attention", series, STEPS, MIN_MAX)
    if with_ablations:
        for kept in [*combinations(PARTS, 2), *combinations(PARTS, 1)]:
            options = {part: part in kept for part in PARTS}
            yield " + ".join(kept), lab.train("gru-tcn-attention", series, STEPS, MIN_MAX, **options)
    yield HYBRID, lab.shipped()


def _errors_cell(result: Backtest, forecaster: str) -> str:
    errors = measures_of(result.by(), forecaster)
    rmse_mwh = errors["rmse"] / 1000
    return f"{errors['mape']:.2f}% ({rmse_mwh:,.1f})"


def _peaks_cell(result: Backtest, forecaster: str) -> str:
    shares = measures_of(result.peaks(), forecaster).values()
    return ", ".join(f"{100 * share:.1f}" for share in shares)


def _coverage_row(saved: SavedModel, result: Backtest) -> Row:
    """Compare the interval of the draws themselves, which is the paper's, with the calibrated one that is served."""
    assert isinstance(saved.model, PointModel)
    windows, targets = result.sample
    next_hour = targets[:, 0]
    draws = saved.model.draws(windows, 1)[:, :, 0]
    lower, upper = np.quantile(draws, [0.1, 0.9], axis=1)
    raw_coverage = ((lower <= next_hour) & (next_hour <= upper)).mean()
    served_coverage = measures_of(result.by())["coverage"]
    return {"of the draws": f"{raw_coverage:.0%}", "scaled on validation": f"{served_coverage:.0%}"}


def _cost_row(saved: SavedModel, result: Backtest) -> Row:
    cost = cost_of(saved, result.sample.windows)
    return {title: f"{cost[name]:,.0f}" for name, title in COST_TITLES.items() if np.isfinite(cost[name])}


def _table(title: str, rows_by_name: dict[str, Row]) -> Table:
    return Table(title, [{"": name, **cells} for name, cells in rows_by_name.items()])
