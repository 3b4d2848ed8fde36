"""How well a forecast tells a meter's peak hours from the rest."""

import pandas as pd

PEAK_QUANTILE = 0.9
PEAK_NOTE = (
    f"a peak hour is above the {PEAK_QUANTILE:.0%} quantile of its meter's scored hours, "
    "and is predicted when the expected energy is above that too"
)


def peak_measures(points: pd.DataFrame) -> dict[str, float]:
    """`points` has `actual`, `kwh`, `scale` and `peak_kwh`. AUC ranks hours by their margin over it, in scales."""
    points = points[points["scale"] > 0]
    margin = (points["kwh"] - points["peak_kwh"]) / points["scale"]
    is_peak = points["actual"] > points["peak_kwh"]
    predicted = margin > 0
    peaks = int(is_peak.sum())
    hits = int((is_peak & predicted).sum())
    if not peaks:
        return dict.fromkeys(("accuracy", "recall", "f1", "auc"), float("nan"))
    return {
        "accuracy": float((is_peak == predicted).mean()),
        "recall": hits / peaks,
        "f1": 2 * hits / (peaks + int(predicted.sum())),
        # The Mann-Whitney statistic: the chance that a peak hour outranks another hour.
        "auc": float(margin.rank()[is_peak].sum() - peaks * (peaks + 1) / 2) / peaks / (len(points) - peaks),
    }
