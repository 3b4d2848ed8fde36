"""Forecasts for smart meters, from files, tables or a Kafka topic.

    import metercast

    readings = metercast.read("export.csv", timezone="Europe/Vienna")
    forecasts = metercast.forecast(readings, timezone="Europe/Vienna", horizon=24, latest=True)

Only the names in `__all__` are public. Bad input of any kind raises `InputError`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from metercast.surroundings import surroundings_kept

if TYPE_CHECKING:
    from metercast.api.backtesting import BacktestResult, backtest
    from metercast.api.calls import DataWarning
    from metercast.api.forecaster import Forecaster
    from metercast.api.forecasting import forecast
    from metercast.api.plotting import plot
    from metercast.api.reading import read
    from metercast.api.training import TrainingResult, train
    from metercast.stream.errors import InputError

__all__ = [
    "BacktestResult",
    "DataWarning",
    "Forecaster",
    "InputError",
    "TrainingResult",
    "backtest",
    "forecast",
    "plot",
    "read",
    "train",
]

# Each name's module is imported on first use, since torch and pandas would make `metercast --help` take seconds.
_MODULES = {
    "BacktestResult": "api.backtesting",
    "DataWarning": "api.calls",
    "Forecaster": "api.forecaster",
    "InputError": "stream.errors",
    "TrainingResult": "api.training",
    "backtest": "api.backtesting",
    "forecast": "api.forecasting",
    "plot": "api.plotting",
    "read": "api.reading",
    "train": "api.training",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'metercast' has no attribute {name!r}")
        with surroundings_kept():
            globals()[name] = getattr(import_module(f"metercast.{_MODULES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
