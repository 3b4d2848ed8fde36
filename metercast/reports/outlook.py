"""The picture of some meters' recent load and their forecasts."""

import io
from collections.abc import Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metercast.reports.style import ACTUAL, FORECAST, WIDTH, show_dates, tidy

AN_HOUR = pd.Timedelta(hours=1)
SHOWN_HISTORY = pd.Timedelta(days=7)
PANEL_HEIGHT = 2.3  # inches
LEGEND_HEIGHT = 0.7
DOTS_PER_INCH = 130


class Outlook(NamedTuple):
    meter_id: str
    load: "pd.Series[float]"  # kWh by the start of the hour
    forecasts: pd.DataFrame  # `start`, `horizon` and `kwh`; hourly ones have `q10` and `q90`, and daily ones `hours`


class _NotebookFigure(Figure):
    """A figure that a notebook can show though pyplot has never been started."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def outlook_figure(outlooks: Sequence[Outlook], zone: ZoneInfo, caption: str) -> Figure:
    """Draw a panel for each meter. Each has its own time axis, since meters may end at different times."""
    height = LEGEND_HEIGHT + PANEL_HEIGHT * len(outlooks)
    figure = _NotebookFigure(figsize=(WIDTH, height), dpi=DOTS_PER_INCH, layout="constrained")
    panels = figure.subplots(len(outlooks), squeeze=False)[:, 0]
    legend: dict[str, Artist] = {}
    for axes, outlook in zip(panels, outlooks, strict=True):
        axes.set_title(outlook.meter_id, loc="left", fontsize="medium", parse_math=False)
        tidy(axes)
        if outlook.forecasts.empty and outlook.load.isna().all():
            axes.text(0.5, 0.5, "no complete hour", ha="center", va="center", color="grey", transform=axes.transAxes)
            axes.set(xticks=[], yticks=[])
            continue
        _draw_panel(axes, outlook)
        show_dates(axes, zone)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    panels[-1].set_xlabel("; ".join(filter(None, [f"time in {zone.key}", caption])))
    if legend:
        figure.legend(list(legend.values()), list(legend), loc="outside upper right", ncols=len(legend), frameon=False)
    return figure


def _draw_panel(axes: Axes, outlook: Outlook) -> None:
    axes.set_ylabel("kWh per hour")
    axes.margins(x=0.005)
    forecasts = outlook.forecasts
    if forecasts.empty:
        now = outlook.load.index.max() + AN_HOUR
    else:
        now = (forecasts["start"] - (forecasts["horizon"] - 1) * AN_HOUR).max()  # when the last one was made
    first = now - SHOWN_HISTORY
    last = now if forecasts.empty else forecasts["start"].max()
    load = _as_steps(outlook.load.to_frame("kwh").sort_index().loc[first:last])
    axes.plot(load.index, load["kwh"], color=ACTUAL, linewidth=1, label="actual", zorder=3)
    if not forecasts.empty:
        _draw_forecasts(axes, _as_steps(_freshest_by_hour(forecasts).loc[first:]))
        axes.axvline(now, color="grey", linewidth=0.8, linestyle="--", label="last forecast made")


def _draw_forecasts(axes: Axes, hours: pd.DataFrame) -> None:
    label = "forecast of the day's mean" if "hours" in hours else "forecast"
    axes.plot(hours.index, hours["kwh"], color=FORECAST, linewidth=1.3, label=label)
    if {"q10", "q90"} <= set(hours):
        lower = hours["q10"]
        upper = hours["q90"]
        axes.fill_between(hours.index, lower, upper, color=FORECAST, alpha=0.2, linewidth=0, label="q10 to q90")


def _freshest_by_hour(forecasts: pd.DataFrame) -> pd.DataFrame:
    """Return each hour's forecast of the shortest horizon. A day's forecast is spread evenly over its hours."""
    freshest = forecasts.sort_values("horizon", kind="stable").drop_duplicates("start")
    if "hours" in freshest:
        freshest = freshest.loc[freshest.index.repeat(freshest["hours"])]
        hours_into_day = freshest.groupby(level=0).cumcount()
        freshest = freshest.assign(
            start=freshest["start"].array + (hours_into_day * AN_HOUR).array, kwh=freshest["kwh"] / freshest["hours"]
        )
    return freshest.drop_duplicates("start").set_index("start").select_dtypes("number").sort_index()


def _as_steps(hours: pd.DataFrame) -> pd.DataFrame:
    """Return each hour's row twice, at its start and at its end. Absent hours are NaN, so that lines break there."""
    if hours.empty:
        return hours
    starts = hours.reindex(pd.date_range(hours.index[0], hours.index[-1], freq="h"))
    ends = starts.set_axis(starts.index + AN_HOUR)
    return pd.concat([ends, starts]).sort_index(kind="stable")
