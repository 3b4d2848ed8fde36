"""A backtest as one HTML file that needs no network."""

import base64
import io
from collections.abc import Mapping
from datetime import datetime

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from metercast.models.evaluation.backtest import Backtest
from metercast.models.evaluation.explain import correlations, importances
from metercast.models.evaluation.peaks import PEAK_NOTE
from metercast.models.folder import SavedModel
from metercast.models.settings import PreprocessingSettings
from metercast.reports import plots
from metercast.reports.summary import costs, delivery_note, score_cells

WORST_METERS = 10
FEWEST_TO_EXPLAIN = 10  # windows
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("metercast.reports"), autoescape=True, trim_blocks=True)


def render(result: Backtest, models: Mapping[str, SavedModel], source: str) -> str:
    scores = result.by()
    by_hour = result.by("hour_of_day")
    model = result.models[0]
    points = result.freshest(model)
    by_horizon = result.by("horizon")
    meters = result.by("meter_id").xs(model).sort_values(by="scaled_mae", ascending=False)  # type: ignore[call-overload]
    ranked = meters.dropna(subset="scaled_mae") if meters["scaled_mae"].notna().any() else meters
    examples = {"A typical meter": ranked.index[len(ranked) // 2], "The worst meter": ranked.index[0]}
    first, last = result.calendar.start_of(points["hour"].agg(["min", "max"]).to_numpy())
    total = points.groupby("hour", as_index=False)[["actual", "kwh"]].sum()
    several_horizons = len(by_horizon.index.unique("horizon")) > 1
    return _TEMPLATES.get_template("report.html").render(
        source=source,
        model=model,
        meter_count=len(meters),
        first=datetime.fromtimestamp(first, result.calendar.zone),
        last=datetime.fromtimestamp(last, result.calendar.zone),
        zone=result.calendar.zone.key,
        delivery=delivery_note(result.delivery),
        zero_hours=int(scores["zero_hours"].iloc[0]),
        scores=score_cells(scores),
        total=_image(plots.forecast_against_actual(result, total)),
        examples=[
            (title, meter_id, _image(plots.forecast_against_actual(result, points[points["meter_id"] == meter_id])))
            for title, meter_id in examples.items()
        ],
        errors=_image(plots.errors_and_calibration(result, scores)),
        by_hour=_image(plots.error_by(by_hour, f"hour of day, {result.calendar.zone.key}")),
        by_hour_scores=score_cells(by_hour.loc[result.models]),
        by_horizon=several_horizons and _image(plots.error_by(by_horizon, "hours ahead")),
        by_horizon_scores=score_cells(by_horizon.loc[result.models]),
        worst=score_cells(ranked.head(WORST_METERS)),
        days=result.days and score_cells(result.daily()),
        peaks=score_cells(result.peaks()),
        peak_note=PEAK_NOTE,
        load_by_hour=_image(plots.load_by_hour(points, result.calendar.zone.key)),
        **(_explanations(result, models) if result.sample.size >= FEWEST_TO_EXPLAIN else {}),
    )


def _explanations(result: Backtest, models: Mapping[str, SavedModel]) -> dict[str, object]:
    sample = result.sample
    rises = pd.DataFrame({name: importances(saved.model, sample) for name, saved in models.items()})
    shares = {name: saved.model.attention(sample.windows) for name, saved in models.items()}
    attention = {name: by_day for name, by_day in shares.items() if by_day is not None}
    return {
        "sample_size": sample.size,
        "costs": score_cells(costs(result, models)),
        "importance": _image(plots.importance(rises)),
        "correlation": _image(plots.correlation(correlations(sample, PreprocessingSettings()))),
        "attention": attention and _image(plots.attention(attention)),
    }


def _image(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
