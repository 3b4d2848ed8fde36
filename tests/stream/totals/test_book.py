import numpy as np
import pytest

from metercast.stream.totals.book import FORECAST, Book
from metercast.stream.totals.members import Members


@pytest.mark.parametrize("seed", range(5))
def test_a_cell_has_the_latest_forecast_of_the_lowest_horizon_however_they_are_batched(seed):
    rng = np.random.default_rng(seed)
    book = Book(Members({}))
    forecasts = np.zeros(200, FORECAST)
    forecasts["row"] = book.members.rows_of([f"m{number}" for number in rng.integers(0, 20, len(forecasts))])
    forecasts["hour"] = 10
    forecasts["horizon"] = rng.integers(1, 4, len(forecasts))
    forecasts["kwh"] = np.arange(len(forecasts))
    for offsets in np.split(np.arange(len(forecasts)), np.sort(rng.integers(1, len(forecasts), 3 * seed))):
        book.add(0, offsets, forecasts[offsets])
    for row, cell in enumerate(book.cells(10)):
        own = forecasts[forecasts["row"] == row]
        assert cell["kwh"] == own[own["horizon"] == own["horizon"].min()]["kwh"][-1]
