"""What all PyTorch networks share: weights as arrays, their size, and the loop that stops their training."""

import time
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

from metercast.models.interface import Budget, Size, Weights

Module = TypeVar("Module", bound=nn.Module)

PATIENCE = 6  # validations without a gain


def weights_of(network: nn.Module) -> Weights:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def restore_weights(network: nn.Module, weights: Weights) -> None:
    network.load_state_dict({name: torch.tensor(array).float() for name, array in weights.items()}, assign=True)


def size_of(network: nn.Module, forecast_one: Callable[[], object]) -> Size:
    from torch.utils.flop_counter import FlopCounterMode  # slow to import

    # The counter cannot see into the fused recurrent kernels.
    with torch.backends.mkldnn.flags(False, allow_tf32=None), torch.backends.cudnn.flags(False):  # noqa: SIM117
        with FlopCounterMode(display=False) as counter:
            forecast_one()
    return Size(sum(weight.numel() for weight in network.parameters()), counter.get_total_flops())


def descend(
    network: Module,
    take_step: Callable[[int], Module],
    error_of: Callable[[Module], float],
    check_steps: int,
    budget: Budget,
) -> int:
    """Leaves `network` with the best weights seen, which may be its own, and returns the step that gave them.

    `take_step` trains a copy, and returns the candidate that is validated every `check_steps`.
    """
    began = time.monotonic()
    best_error = error_of(network)
    best_step = 0
    step = 0
    deadline = budget.deadline - (time.monotonic() - began)  # the last validation has to fit as well
    is_over = time.monotonic() >= deadline
    while not is_over and step < best_step + PATIENCE * check_steps:
        step += 1
        candidate = take_step(step)
        budget.on_step(best_error)
        is_over = step >= budget.steps or time.monotonic() >= deadline
        if (is_over or step % check_steps == 0) and (error := error_of(candidate)) < best_error:
            best_error = error
            best_step = step
            network.load_state_dict(candidate.state_dict())
    return best_step
