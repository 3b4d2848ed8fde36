"""A backtest's scores as text and as JSON."""

from datetime import timedelta

import msgspec
import pandas as pd

from metercast.console import print_table
from models.backtest import Backtest, Delivery

# The heading and format of each measure.
COLUMNS = {
    "scaled_mae": ("scaled MAE", "{:.3f}"),
    "pinball": ("pinball", "{:.3f}"),
    "mae": ("MAE", "{:,.3f}"),
    "rmse": ("RMSE", "{:,.3f}"),
    "mse": ("MSE", "{:,.3f}"),
    "mape": ("MAPE", "{:,.1f}%"),
    "r2": ("R²", "{:.3f}"),
    "coverage": ("coverage", "{:.1%}"),
    "bias": ("bias", "{:+.1%}"),
    "hours": ("hours", "{:,.0f}"),
}
MAPE_NOTE = "hours with an actual of zero are left out of MAPE"


def score_cells(scores: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    """A header and rows of text, led by the index."""
    header = [str(name).replace("_", " ") for name in scores.index.names] + [title for title, _ in COLUMNS.values()]
    rows = [
        [str(row[name]) for name in scores.index.names]
        + ["" if pd.isna(row[name]) else pattern.format(row[name]) for name, (_, pattern) in COLUMNS.items()]
        for row in scores.reset_index().to_dict("records")
    ]
    return header, rows


def print_scores(result: Backtest) -> None:
    print_table(*score_cells(result.by()))
    if (result.forecasts[result.models[0]]["horizon"] > 1).any():
        print()
        print_table(*score_cells(result.by("horizon").loc[result.models]))
    print(f"MAE and RMSE are in kWh; {MAPE_NOTE}.")


def as_json(result: Backtest) -> str:
    tables = {
        "by_model": result.by(),
        "by_horizon": result.by("horizon"),
        "by_hour_of_day": result.by("hour_of_day"),
        "by_meter": result.by("meter_id"),
    }
    document = {
        "models": result.models,
        "timezone": result.calendar.zone.key,
        "delivery_every_s": result.delivery.every.total_seconds(),
        "delay_s": result.delivery.delay.total_seconds(),
        "note": MAPE_NOTE,
        **{name: table.reset_index().to_dict("records") for name, table in tables.items()},
    }
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"


def delivery_note(delivery: Delivery) -> str:
    if not delivery.every and not delivery.delay:
        return "Each reading is taken to arrive as its interval ends."
    batched = f"every {delivery.every / timedelta(hours=1):g} h" if delivery.every else "one by one"
    return (
        f"Readings are taken to arrive {batched}, {delivery.delay / timedelta(minutes=1):g} min late. "
        "Each hour is scored by the freshest forecast made before it began."
    )
