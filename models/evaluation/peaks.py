"""How well a forecast tells a meter's peak hours from the rest."""

import pandas as pd

PEAK_QUANTILE = 0.9
PEAK_NOTE = (
    f"a peak hour is above the {PEAK_QUANTILE:.0%} quantile of its meter's scored hours, "
    "and is predicted when the expected energy is above that too"
)


def peak_measures(points: pd.DataFrame) -> dict[str, float]:
    """Return accuracy, recall, F1 and AUC, from the columns `actual`, `kwh`, `scale` and `peak_kwh`.

    AUC ranks the hours by how far their forecast lies above `peak_kwh`, in scales. All are NaN if no hour is a peak.
    """
    points = points[points["scale"] > 0]
    margin = (points["kwh"] - points["peak_kwh"]) / points["scale"]
    is_peak = points["actual"] > points["peak_kwh"]
    is_predicted = margin > 0
    if not is_peak.any():
        return dict.fromkeys(("accuracy", "recall", "f1", "auc"), float("nan"))

    peaks = int(is_peak.sum())
    predicted = int(is_predicted.sum())
    hits = int((is_peak & is_predicted).sum())
    return {
        "accuracy": float((is_peak == is_predicted).mean()),
        "recall": hits / peaks,
        "f1": 2 * hits / (peaks + predicted),
        "auc": _area_under_curve(margin, is_peak),
    }


def _area_under_curve(margin: pd.Series, is_peak: pd.Series) -> float:
    """Return the chance that a peak hour outranks another hour, by the Mann-Whitney statistic."""
    peaks = int(is_peak.sum())
    others = len(is_peak) - peaks
    pairs_in_order = margin.rank()[is_peak].sum() - peaks * (peaks + 1) / 2
    return float(pairs_in_order) / peaks / others
