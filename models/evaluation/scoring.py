"""Error measures over a table of forecasts and actuals.

Absolute errors judge the median, and squared errors and bias judge the expected energy: each what it is best for.
"""

import numpy as np
import pandas as pd

QUANTILES = {"q10": 0.1, "q50": 0.5, "q90": 0.9}


def measures(points: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Return a row of error measures for each group of `points`, which has `actual`, `scale`, `kwh` and the quantiles.

    Where q10 and q90 are missing, pinball and coverage are NaN.
    """
    keys = [points[column] for column in by]
    table = _hourly_terms(points).groupby(keys, observed=True).mean()

    actual = points["actual"]
    energy = pd.DataFrame(
        {"actual": actual, "absolute": actual.abs(), "excess": points["kwh"] - actual, "is_zero": actual == 0}
    )
    groups = energy.groupby(keys, observed=True)
    return table.assign(
        hours=groups.size(),
        zero_hours=groups["is_zero"].sum(),
        rmse=np.sqrt(table["mse"]),
        r2=1 - table["mse"] / _positive(groups["actual"].var(ddof=0)),
        bias=groups["excess"].mean() / _positive(groups["absolute"].mean()),
    )


def _hourly_terms(points: pd.DataFrame) -> pd.DataFrame:
    """Return each hour's term of the measures that are plain means. A term is NaN where it is not defined."""
    actual = points["actual"]
    scale = _positive(points["scale"])
    misses = {name: actual - points[name] for name in QUANTILES}
    absolute_error = misses["q50"].abs()
    pinball = sum(np.maximum(level * misses[name], (level - 1) * misses[name]) for name, level in QUANTILES.items())
    is_covered = (misses["q10"] >= 0) & (misses["q90"] <= 0)
    has_q10 = points["q10"].notna()
    has_q90 = points["q90"].notna()
    return pd.DataFrame(
        {
            "mae": absolute_error,
            "mse": (points["kwh"] - actual) ** 2,
            "mape": 100 * absolute_error / _positive(actual.abs()),
            "scaled_mae": absolute_error / scale,
            "pinball": 2 * pinball / len(QUANTILES) / scale,
            "coverage": is_covered.where(has_q10).astype(float),
            "below_q10": (misses["q10"] < 0).where(has_q10).astype(float),
            "below_q50": (misses["q50"] < 0).astype(float),
            "below_q90": (misses["q90"] <= 0).where(has_q90).astype(float),
        }
    )


def _positive(divisor: pd.Series) -> pd.Series:
    """Replace all but positive values by NaN, so that dividing by them leaves an hour or a group out."""
    return divisor.where(divisor > 0)
