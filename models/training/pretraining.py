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
BATCH_SIZE = 1024
ROUND_STEPS = 300  # Each round draws new variations.
HOURS_PER_EXAMPLE = 3  # Neighbouring hours teach much the same.
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.05
WARM_UP_STEPS = 100
FINAL_RATE_SHARE = 0.02
MAX_AVERAGE_STEPS = 300


@dataclass(frozen=True)
class Source:
    """A fleet to learn from, with its calendar."""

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
    """Train the network in place, and return a copy with its weights averaged over the last steps."""
    rng = np.random.default_rng(seed)
    average_steps = min(MAX_AVERAGE_STEPS, 1 + steps // 10)
    trainer = Trainer(
        network, device, learning_rate=LEARNING_RATE, weight_decay=WEIGHT_DECAY, average_steps=average_steps
    )
    step = 0
    while step < steps:
        pool = _draw_examples(sources, BATCH_SIZE * min(ROUND_STEPS, steps), rng)
        batches = np.array_split(rng.permutation(pool.size), max(1, pool.size // BATCH_SIZE))
        for rows in batches[: steps - step]:
            step += 1
            trainer.step(pool.take(rows), _learning_rate_share(step, steps), rng)
            on_step()
    return trainer.averaged


def _learning_rate_share(step: int, steps: int) -> float:
    """The learning rate rises during the warm-up, and then falls in a straight line."""
    return min(step / WARM_UP_STEPS, 1 + FINAL_RATE_SHARE - step / steps)


def _draw_examples(sources: Sequence[Source], count: int, rng: np.random.Generator) -> Examples:
    """Return about `count` examples from new variations, with each source's share of them."""
    all_shares = sum(source.share for source in sources)
    parts = []
    for source in sources:
        source_count = int(count * source.share / all_shares)
        # Many users name no holiday calendar, so half of the examples go without one.
        for holidays in (source.holidays, None):
            site = Site(EngineSettings(timezone=source.timezone, holidays=holidays))
            readings = variations(source.fleet, hours=HOURS_PER_EXAMPLE * source_count // 2, rng=rng)
            parts.append(sample_examples(readings, site, capacity=source_count // 2 + 1, rng=rng))
    return join_examples(parts)
