"""Fitting any model to a user's own meters."""

import time
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime

import msgspec
import numpy as np

from metercast.models.folder import FORMAT, Card, SavedModel, load_model, needs_training, versioned_name, weights_file
from metercast.models.interface import Budget
from metercast.models.registry import build, parse_options
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.examples import Examples
from metercast.models.training.validation import hold_out, validation_error
from metercast.stream.calendar import Calendar
from metercast.stream.errors import InputError
from metercast.stream.settings import EngineSettings

MOST_EXAMPLES = 300_000  # 0.8 GB


def starting_point(
    name_or_folder: str, options: Mapping[str, object], preprocessing: PreprocessingSettings, seed: int = 0
) -> SavedModel:
    """The hybrid goes on from its weights. Any other model starts afresh, with a folder's settings as defaults."""
    saved = None if needs_training(name_or_folder) else load_model(name_or_folder)
    card = saved.card if saved else Card(FORMAT, name_or_folder, {}, {})
    if saved and card.architecture == "hybrid":
        if options or preprocessing != PreprocessingSettings():
            raise InputError(
                "hybrid keeps the sizes and scaling of its pretraining: leave out --option and preprocessing"
            )
        return saved
    parsed = parse_options(card.architecture, card.settings | dict(options))
    preprocessing = PreprocessingSettings(**card.preprocessing | preprocessing.model_dump(exclude_unset=True))
    card = Card(FORMAT, card.architecture, asdict(parsed), {}, preprocessing.model_dump())
    return SavedModel(card, build(card.architecture, parsed, preprocessing, seed))


def train(start: SavedModel, examples: Examples, settings: EngineSettings, budget: Budget) -> SavedModel:
    """Changes the model in place, and gives it with a new name and card."""
    (training, validation) = hold_out(examples)
    model = start.model
    before = {"from_model": model.name} if start.card.training else {}
    errors = {"validation_error_before": validation_error(model, validation)} if before else {}
    began = time.perf_counter()
    steps = model.fit(training, validation, budget)
    seconds = time.perf_counter() - began
    errors["validation_error_after"] = validation_error(model, validation)

    calendar = Calendar(settings.timezone)
    origins = examples.windows.origin
    hours = {
        "first_hour": origins.min(),
        "first_validation_hour": validation.windows.origin.min(),
        "last_hour": origins.max(),
    }
    facts = {
        **before,
        **{
            name: datetime.fromtimestamp(calendar.start_of(np.array(hour + 1)).item(), UTC)
            for name, hour in hours.items()
        },
        "timezone": calendar.zone.key,
        "holidays": settings.holidays,
        "examples": examples.size,
        "steps": steps,
        "seconds": round(seconds, 1),
        **{name: round(error, 4) for name, error in errors.items()},
    }
    model.name = versioned_name(start.card.architecture, weights_file(model))
    return SavedModel(msgspec.structs.replace(start.card, training=msgspec.to_builtins(facts)), model)
