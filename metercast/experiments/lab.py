"""What the experiments share: a series cut into training and test spans, and models trained and scored on it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from metercast.cli.console import note
from metercast.models.evaluation.backtest import Backtest, backtest
from metercast.models.evaluation.delivery import Delivery
from metercast.models.folder import SavedModel, load_model
from metercast.models.interface import Budget
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.examples import Examples, sample_examples
from metercast.models.training.fitting import MOST_EXAMPLES, starting_point, train
from metercast.stream.calendar import DAY, HOUR
from metercast.stream.readings import Readings, before, reading_rows
from metercast.stream.settings import BlendSettings, EngineSettings
from metercast.stream.site import Site

QUICK_DAYS = 21
QUICK_STEPS = 3
FINE_TUNING_STEPS = 3000
SAFE = PreprocessingSettings()
MIN_MAX = PreprocessingSettings(scaling="min-max")


class Table(NamedTuple):
    title: str
    rows: Sequence[Mapping[str, str]]

    def markdown(self) -> str:
        header = list(dict.fromkeys(name for row in self.rows for name in row))
        lines = [header, ["---"] * len(header), *([row.get(name, "") for name in header] for row in self.rows)]
        return f"{self.title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


@dataclass(frozen=True)
class Series:
    readings: Readings
    settings: EngineSettings
    split: int  # the start of the test span

    @cached_property
    def examples(self) -> Examples:
        batches = before([self.readings], self.split)
        return sample_examples(batches, Site(self.settings), MOST_EXAMPLES, np.random.default_rng(0))

    @property
    def span_kwh(self) -> float:
        """The training hours' range: an error divided by it is the error on min-max scaled data."""
        return float(np.ptp(self.examples.targets[:, 0]))

    def backtest(self, saved: SavedModel, **changes: object) -> Backtest:
        """A paper's model is scored alone. The hybrid is scored as it ships, with blending and calibration."""
        is_hybrid = saved.card.architecture == "hybrid"
        blend = BlendSettings(baselines=is_hybrid, calibrate=is_hybrid)
        settings = self.settings.model_copy(update={"blend": blend, **changes})
        return backtest([self.readings], Site(settings), {"model": saved.model}, [], self.split, Delivery())


def scores(table: pd.DataFrame, forecaster: str = "model") -> dict[str, float]:
    return {str(name): float(column[forecaster]) for name, column in table.items()}


@dataclass(frozen=True)
class Lab:
    data: Path
    device: torch.device
    quick: bool

    def read(self, name: str, **filters: Any) -> pd.DataFrame:
        table = pd.read_parquet(self.data / f"{name}.parquet").astype({"meter_id": str})
        for column, wanted in filters.items():
            table = table[table[column].isin(wanted)]
        return table

    def series(self, table: pd.DataFrame, timezone: str, holidays: str, test: float | str = 0.2) -> Series:
        """`test` is the share of the rows to test on, or the local day on which that span starts."""
        table = table.sort_values("timestamp", kind="stable")
        start = table["timestamp"].dt.as_unit("s").astype(int).to_numpy()
        (meter, ids) = table["meter_id"].factorize()
        weather = {name: table[name] for name in ("temperature_c", "humidity_pct") if name in table}
        interval_s = np.diff(np.unique(start)).min()
        rows = reading_rows(len(table), start=start, value=table["kwh"], meter=meter, interval_s=interval_s, **weather)
        split = pd.Timestamp(test, tz=timezone).timestamp() if isinstance(test, str) else np.quantile(start, 1 - test)
        settings = EngineSettings(timezone=timezone, holidays=holidays)
        series = Series(Readings(list(ids), rows), settings, math.ceil(split / HOUR) * HOUR)
        if not self.quick:
            return series
        day = (start - series.split) / (DAY * HOUR)
        return replace(series, readings=Readings(list(ids), rows[(day >= -QUICK_DAYS) & (day < QUICK_DAYS / 7)]))

    def steps(self, full: float) -> float:
        return QUICK_STEPS if self.quick else full

    def shipped(self) -> SavedModel:
        saved = load_model("hybrid")
        saved.on(self.device)
        return saved

    def train(
        self, name: str, series: Series, steps: float, preprocessing: PreprocessingSettings = SAFE, **options: object
    ) -> SavedModel:
        """Limited by steps and not by time, so that the result does not depend on the machine's speed."""
        start = starting_point(name, options, preprocessing)
        start.on(self.device)
        trained = train(start, series.examples, series.settings, Budget(steps=self.steps(steps)))
        facts = trained.card.training
        note(
            f"{series.readings.meter_ids[0]}, {name}: best at step {facts['steps']:,} after {facts['seconds']:,.0f} s; "
            f"validation error {facts['validation_error_after']}"
        )
        return trained
