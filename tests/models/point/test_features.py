"""The papers' features, and samples of them."""

import numpy as np
import pytest

from metercast.models.point import features
from metercast.models.point.preprocessing import Preprocessor
from metercast.models.settings import PreprocessingSettings
from tests.support.engines import Feed, examples_of
from tests.support.feeds import fleet, series

nan = np.nan


def test_features_describe_the_target_hour(examples):
    feed = Feed(timezone="Europe/Zurich", holidays="DE")
    hours = np.arange(336)
    kwh = 10 + 2 * np.cos(2 * np.pi * hours / 24) + np.sin(2 * np.pi * hours / 168)
    # Up to 09:00 local time on Thursday 14 May 2026, Ascension Day.
    feed.send(series(kwh, 3600, 1_778_742_000 - 336 * 3600, temperature_c=hours / 10))
    history, scale = Preprocessor.fit(PreprocessingSettings(), examples).history(feed.windows.take(slice(-1, None)))
    context = history.raw_context(np.array([-25, 0]))[0]
    np.testing.assert_allclose(context, [[4, 2, 8, 0, 33.5, nan], [4, 3, 9, 1, 33.5, nan]])
    np.testing.assert_allclose(
        history.followed_by(np.zeros((1, 24))).raw_context(np.array([0]))[0, 0, :4], [4, 4, 9, 0]
    )
    values = {name: column[0] * scale.width[0, 0] for name, column in features.tabular(history, extra=True).items()}
    wanted = {"24h_amplitude": 2, "24h_value": 2, "168h_slope": 1, "168h_value": 0, "12h_amplitude": 0, "last_week": 2}
    assert {name: values[name] for name in wanted} == pytest.approx(wanted, abs=1e-4)
    assert [len(features.tabular(history, extra)) for extra in (0, 1)] == list(map(features.tabular_width, (0, 1)))


def test_a_smaller_sample_has_every_hour_and_every_meter():
    examples = examples_of(fleet(2, 30, interval_s=3600))
    sample = Preprocessor.fit(PreprocessingSettings(), examples).sample(examples, True)
    history = sample.at_most(examples.size // 4).history
    assert (len(history), len(set(history.local_hour % 24)), len(set(history.row))) == (examples.size // 4, 24, 2)
