"""What a model's forecasts rest on, and how the features go together."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from metercast.models.point.features import moments, spectrum, tabular
from metercast.models.point.history import History
from metercast.models.point.preprocessing import Preprocessor
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.examples import Examples
from metercast.models.training.validation import validation_error
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.forecasting.features import DEVIATION, MEAN, SCALE, statistics_of
from metercast.stream.windows import WINDOW_HOURS, Model, Windows

_AGO = np.arange(WINDOW_HOURS, 0, -1)  # hours before the target
LAGS = {
    "last hour": _AGO == 1,
    "2 to 6 hours ago": (_AGO >= 2) & (_AGO <= 6),
    "7 to 23 hours ago": (_AGO >= 7) & (_AGO < DAY),
    "same hour yesterday": _AGO == DAY,
    "rest of the last week": (_AGO > DAY) & (_AGO < WEEK),
    "same hour last week": _AGO == WEEK,
    "older weeks": _AGO > WEEK,
}


def importances(model: Model, examples: Examples) -> pd.Series:
    """How much the next hour's scaled MAE rises when one input is taken from another, random window."""
    error = validation_error(model, examples)
    donors = examples.windows.take(np.random.default_rng(0).permutation(examples.size))
    shuffled = _shuffled(examples.windows, donors)
    return pd.Series(
        {name: validation_error(model, Examples(each, examples.targets)) - error for name, each in shuffled}
    )


def _shuffled(windows: Windows, donors: Windows) -> Iterator[tuple[str, Windows]]:
    # A donor's load is brought to the size of the meter that gets it.
    own = windows.statistics[:, :, None]
    other = donors.statistics[:, :, None]
    ratio = (own[:, DEVIATION] + own[:, SCALE]) / (other[:, DEVIATION] + other[:, SCALE])
    lent = own[:, MEAN] + (donors.load - other[:, MEAN]) * ratio
    for name, lags in LAGS.items():
        load = np.where(lags & ~np.isnan(lent + windows.load), lent, windows.load)
        statistics = statistics_of(np.ascontiguousarray(load[:, WEEK:]))
        statistics[:, SCALE] = windows.statistics[:, SCALE]  # which the errors are measured in
        yield name, windows._replace(load=load, statistics=statistics)
    yield "quarter-hours", windows._replace(quarters=donors.quarters * ratio[:, :, None])
    (day, hour) = np.divmod(windows.local_hour, DAY)
    (other_day, other_hour) = np.divmod(donors.local_hour, DAY)
    yield "hour of day", windows._replace(local_hour=day * DAY + other_hour)
    yield "weekday", windows._replace(local_hour=(day + (other_day - day + 3) % 7 - 3) * DAY + hour)
    yield "month", windows._replace(local_hour=(day + (other_day - day) // 7 * 7) * DAY + hour)
    yield "holidays", windows._replace(holidays=donors.holidays)
    for kind, name in enumerate(("temperature", "humidity")):
        yield name, windows._replace(weather=np.where(np.arange(2)[:, None] == kind, donors.weather, windows.weather))


def correlations(examples: Examples, preprocessing: PreprocessingSettings) -> pd.DataFrame:
    """Pearson's, among the next hour's load and the papers' features. Those that never vary are left out."""
    history, targets = Preprocessor.fit(preprocessing, examples).sample(examples, is_training=False)
    table = pd.DataFrame({"load": targets[:, 0]} | _features(history))
    return table.loc[:, table.nunique() > 1].corr()


def _features(history: History) -> dict[str, object]:
    cycles = spectrum(history)
    cycle = {"daily_cycle": cycles["24h_value"], "weekly_cycle": cycles["168h_value"]}
    return {"last_hour": history.load[:, -1], **tabular(history, extra=False), **moments(history), **cycle}
