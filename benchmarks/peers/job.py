"""The peers' job: window cleaning, four moments, a river Holt-Winters update and a JSON forecast. No neural model.

It is done for every reading, or, to match what metercast publishes, only the cleaning is and the rest once an hour.
"""

import math

from river.time_series import HoltWinters

Window = dict[str, list[float]]


def full_window() -> Window:
    return {"good": [0.2] * 10, "day": [round(0.5 + hour / 50, 2) for hour in range(24)], "hour": []}


def trained_models(meter_ids: list[str]) -> dict[str, HoltWinters]:
    """Kept in memory, which is cheaper for the peer than storing them with the rest of its state."""
    models = {meter_id: HoltWinters(alpha=0.4, beta=1e-6, gamma=0.15, seasonality=24) for meter_id in meter_ids}
    for model in models.values():
        for kwh in full_window()["day"]:
            model.learn_one(kwh)
    return models


def step(reading: dict, window: Window, model: HoltWinters, per_forecast: int) -> dict | None:
    good = window["good"]
    day = window["day"]
    kwh = reading["kwh"]
    if kwh is None or abs(kwh) > max(1, 20 * max(day)):
        kwh = sum(good) / len(good)
    else:
        window["good"] = [*good[1:], kwh]
    window["hour"].append(kwh)
    if len(window["hour"]) < per_forecast:
        return None
    kwh = sum(window["hour"])
    window["hour"] = []
    window["day"] = day = [*day[1:], kwh]
    mean = sum(day) / len(day)
    second = third = fourth = 0.0
    for value in day:
        square = (value - mean) * (value - mean)
        second = second + square
        third = third + square * (value - mean)
        fourth = fourth + square * square
    variance = second / len(day) or math.inf
    model.learn_one(kwh)
    return {
        "meter_id": reading["meter_id"],
        "after": reading["timestamp"],
        "kwh": model.forecast(1)[0],
        "moments": [mean, second / len(day), third / len(day) / variance**1.5, fourth / len(day) / variance**2],
    }
