"""Adapting a trained network to a user's own meters."""

import copy
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from models.examples import Examples
from models.inference import NetworkModel
from models.trainer import MOST_CHANGE, Trainer
from stream.errors import InputError
from stream.features import SCALE
from stream.layout import Q50

MOST_EXAMPLES = 300_000  # 0.8 GB
FEWEST_EXAMPLES = 100
VALIDATION_SHARE = 0.1
BATCH = 1024
LEARNING_RATE = 1e-3
WARM_UP_STEPS = 20
CHECK_STEPS = 100  # between validations, and the span of the weight average
PATIENCE = 6  # validations without a gain


class Tuned(NamedTuple):
    network: nn.Module  # the best seen, which may be the one given
    error_before: float
    error_after: float
    steps: int  # that made `network`
    validation_hour: int  # validation takes the hours from this one on


def fine_tune(
    network: nn.Module, examples: Examples, device: torch.device, deadline: float, on_step: Callable[[float], None]
) -> Tuned:
    """Stops when validation no longer improves, or by `deadline` on the monotonic clock."""
    if examples.size < FEWEST_EXAMPLES:
        raise InputError(f"too little data to train: {examples.size} usable hours after each meter's first day")
    validation_hour = int(np.quantile(examples.windows.origin, 1 - VALIDATION_SHARE)) + 1
    training, validation = examples.split(validation_hour)
    if not training.size:
        raise InputError("too little data to train: the readings must span more than a day and two hours")
    began = time.monotonic()
    error = validation_error(network, validation, device)
    deadline -= time.monotonic() - began  # the last validation has to fit as well
    best = Tuned(network, error, error, 0, validation_hour)

    rng = np.random.default_rng(0)
    trainer = Trainer(copy.deepcopy(network), device, LEARNING_RATE, weight_decay=0, average_steps=CHECK_STEPS)
    check_steps = min(CHECK_STEPS, 10 + training.size // BATCH)  # a small file is learnt by heart within a few steps
    step = 0
    while step < best.steps + PATIENCE * check_steps and time.monotonic() < deadline:
        step += 1
        trainer.step(training.take(rng.integers(training.size, size=BATCH)), min(step / WARM_UP_STEPS, 1), rng)
        due = step % check_steps == 0 or time.monotonic() >= deadline
        if due and (error := validation_error(trainer.averaged, validation, device)) < best.error_after:
            best = best._replace(network=copy.deepcopy(trainer.averaged), error_after=error, steps=step)
        on_step(best.error_after)
    return best


def validation_error(network: nn.Module, examples: Examples, device: torch.device) -> float:
    """The next hour's mean absolute error, in units of each window's scale."""
    medians = NetworkModel("candidate", network, device).predict(examples.windows, 1)[:, 0, Q50]
    misses = np.abs(medians - examples.targets[:, 0]) / examples.windows.statistics[:, SCALE]
    return float(np.minimum(misses, MOST_CHANGE).mean())
