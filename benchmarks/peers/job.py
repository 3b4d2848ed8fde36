"""The peers' job: window cleaning, four moments, a river Holt-Winters update and a JSON forecast. No neural model.

Every reading is cleaned. The rest is done for every reading too, or once an hour to match what metercast publishes.
"""

import math

from river.time_series import HoltWinters

READINGS_PER_FORECAST = {"reading": 1, "hour": 4}  # by the job's name

# A meter's state is plain JSON: its last ten `good` readings, the last `day`, and the readings of the open `hour`.
Window = dict[str, list[float]]


def full_window() -> Window:
    return {"good": [0.2] * 10, "day": [round(0.5 + hour / 50, 2) for hour in range(24)], "hour": []}


def trained_models(meter_ids: list[str]) -> dict[str, HoltWinters]:
    """Return a model for each meter. They stay in memory, which is cheaper for the peer than storing them as state."""
    models = {meter_id: HoltWinters(alpha=0.4, beta=1e-6, gamma=0.15, seasonality=24) for meter_id in meter_ids}
    for model in models.values():
        for kwh in full_window()["day"]:
            model.learn_one(kwh)
    return models


def step(reading: dict, window: Window, model: HoltWinters, per_forecast: int) -> dict | None:
    """Take in a reading, and return a forecast if one is due. It is one function, to spare the peer Python's calls."""
    good = window["good"]
    day = window["day"]
    kwh = reading["kwh"]

    # A missing or absurd reading becomes the mean of the last good ones.
    if kwh is None or abs(kwh) > max(1, 20 * max(day)):
        kwh = sum(good) / len(good)
    else:
        window["good"] = [*good[1:], kwh]
    window["hour"].append(kwh)
    if len(window["hour"]) < per_forecast:
        return None

    kwh = sum(window["hour"])
    window["hour"] = []
    day = [*day[1:], kwh]
    window["day"] = day

    mean = sum(day) / len(day)
    second = 0.0
    third = 0.0
    fourth = 0.0
    for value in day:
        square = (value - mean) * (value - mean)
        second += square
        third += square * (value - mean)
        fourth += square * square
    variance = second / len(day) or math.inf  # A flat day then has higher moments of zero.

    model.learn_one(kwh)
    return {
        "meter_id": reading["meter_id"],
        "after": reading["timestamp"],
        "kwh": model.forecast(1)[0],
        "moments": [mean, second / len(day), third / len(day) / variance**1.5, fourth / len(day) / variance**2],
    }
