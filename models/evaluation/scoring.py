"""Error measures over a table of forecasts and actuals.

Absolute errors judge the median, and squared errors and bias judge the expected energy: each what it is best for.
"""

import numpy as np
import pandas as pd

QUANTILES = {"q10": 0.1, "q50": 0.5, "q90": 0.9}


def measures(points: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """`points` has `actual`, `scale`, `kwh` and the quantiles. Without q10 and q90, pinball and coverage are NaN."""
    actual = points["actual"]
    scale = points["scale"].where(points["scale"] > 0)
    misses = {name: actual - points[name] for name in QUANTILES}
    pinball = sum(np.maximum(level * misses[name], (level - 1) * misses[name]) for name, level in QUANTILES.items())
    terms = pd.DataFrame(
        {
            "mae": misses["q50"].abs(),
            "mse": (points["kwh"] - actual) ** 2,
            "mape": 100 * misses["q50"].abs() / actual.abs().where(actual != 0),
            "scaled_mae": misses["q50"].abs() / scale,
            "pinball": 2 * pinball / len(QUANTILES) / scale,
            "coverage": ((misses["q10"] >= 0) & (misses["q90"] <= 0)).where(points["q10"].notna()).astype(float),
            "below_q10": (misses["q10"] < 0).where(points["q10"].notna()).astype(float),
            "below_q50": (misses["q50"] < 0).astype(float),
            "below_q90": (misses["q90"] <= 0).where(points["q90"].notna()).astype(float),
            "excess": points["kwh"] - actual,
            "size": actual.abs(),
            "zeros": actual == 0,
            "actual": actual,
        }
    )
    groups = terms.groupby([points[key] for key in by], observed=True)
    means = groups.mean()
    variance = groups["actual"].var(ddof=0)
    return means.assign(
        hours=groups.size(),
        zero_hours=groups["zeros"].sum(),
        rmse=np.sqrt(means["mse"]),
        r2=1 - means["mse"] / variance.where(variance > 0),
        bias=means["excess"] / means["size"].where(means["size"] > 0),
    ).drop(columns=["excess", "size", "zeros", "actual"])
