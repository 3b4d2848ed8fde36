"""Training the shipped model from nothing, on fresh variations of many fleets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from metercast.models.hybrid.network import Hybrid
from metercast.models.hybrid.trainer import Trainer
from metercast.models.training.augment import Fleet, variations
from metercast.models.training.examples import Examples, join_examples, sample_examples
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Site

STEPS = 30_000
BATCH = 1024
ROUND_STEPS = 300  # each round draws new variations
HOURS_PER_EXAMPLE = 3  # neighbouring hours teach much the same
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.05
WARM_UP_STEPS = 100
AVERAGE_STEPS = 300


@dataclass(frozen=True)
class Source:
    fleet: Fleet
    share: float  # of the examples, relative to the other sources
    timezone: str
    holidays: str | None


def pretrain(
    network: Hybrid,
    sources: Sequence[Source],
    steps: int,
    device: torch.device,
    seed: int,
    on_step: Callable[[], None],
) -> Hybrid:
    rng = np.random.default_rng(seed)
    trainer = Trainer(network, device, LEARNING_RATE, WEIGHT_DECAY, min(AVERAGE_STEPS, 1 + steps // 10))
    step = 0
    while step < steps:
        pool = _draw(sources, BATCH * min(ROUND_STEPS, steps), rng)
        for rows in np.array_split(rng.permutation(pool.size), max(1, pool.size // BATCH))[: steps - step]:
            step += 1
            trainer.step(pool.take(rows), min(step / WARM_UP_STEPS, 1.02 - step / steps), rng)
            on_step()
    return trainer.averaged


def _draw(sources: Sequence[Source], count: int, rng: np.random.Generator) -> Examples:
    parts = []
    for source in sources:
        share = int(count * source.share / sum(source.share for source in sources))
        # Many users name no holiday calendar, so the network must do without one as well.
        for holidays in (source.holidays, None):
            readings = variations(source.fleet, HOURS_PER_EXAMPLE * share // 2, rng)
            settings = EngineSettings(timezone=source.timezone, holidays=holidays)
            parts.append(sample_examples(readings, Site(settings), share // 2 + 1, rng))
    return join_examples(parts)
