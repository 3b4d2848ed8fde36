"""The look that all figures share. It is set on each figure, so that matplotlib's own settings stay as they are."""

from zoneinfo import ZoneInfo

from matplotlib import dates
from matplotlib.axes import Axes

ACTUAL = "#222222"
FORECAST = "#1f6fb4"
WIDTH = 10.5  # inches


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def show_dates(axes: Axes, zone: ZoneInfo) -> None:
    """Label the x axis by this zone's clock."""
    locator = dates.AutoDateLocator(zone)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
