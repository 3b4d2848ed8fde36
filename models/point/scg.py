"""Møller's scaled conjugate gradient (1993): full-batch training with no learning rate and no line search.

Each iteration fits a parabola to the loss along a direction, and tries the step to its lowest point. Damping makes the
parabola steeper, and so the step shorter. It is raised while the parabolas foretell the loss badly.
"""

from collections.abc import Callable, Iterator
from itertools import count

from torch import Tensor

LossAndGradient = Callable[[Tensor], tuple[float, Tensor]]

PROBE_LENGTH = 1e-3  # Curvature is measured over a step of this length, as float32 resolves no shorter one.
MIN_SQUARED_LENGTH = 1e-24
FIRST_DAMPING = 1e-6
MAX_DAMPING = 1e30
GOOD_AGREEMENT = 0.75
POOR_AGREEMENT = 0.25


def scaled_conjugate_gradient(evaluate: LossAndGradient, point: Tensor) -> Iterator[Tensor]:
    """Yield the point after each iteration, without end."""
    loss, gradient = evaluate(point)
    direction = -gradient
    damping = FIRST_DAMPING
    curvature: float | None = None  # It is measured once for each direction.
    for iteration in count(1):
        squared_length = float(direction @ direction)
        descent = -float(direction @ gradient)
        if not (squared_length > MIN_SQUARED_LENGTH and descent != 0):
            yield point  # There is no way down from here.
            continue

        if curvature is None:
            probe = PROBE_LENGTH / squared_length**0.5
            _, probed_gradient = evaluate(point + probe * direction)
            curvature = float(direction @ (probed_gradient - gradient)) / probe
        if curvature + damping * squared_length <= 0:
            # The parabola has no lowest point, so it is damped until it has one.
            damping = -2 * curvature / squared_length + 1e-15
        damped_curvature = curvature + damping * squared_length

        trial = point + descent / damped_curvature * direction
        trial_loss, trial_gradient = evaluate(trial)
        agreement = 2 * damped_curvature * (loss - trial_loss) / descent**2  # 1 where the parabola is exact

        if agreement >= 0:
            if iteration % len(point) == 0:
                direction = -trial_gradient  # There are only as many conjugate directions as dimensions.
            else:
                carried_share = float(trial_gradient @ (trial_gradient - gradient)) / descent
                direction = -trial_gradient + carried_share * direction
            point = trial
            loss = trial_loss
            gradient = trial_gradient
            curvature = None

        if agreement >= GOOD_AGREEMENT:
            damping /= 4
        elif agreement < POOR_AGREEMENT:
            damping = min(damping + damped_curvature * (1 - agreement) / squared_length, MAX_DAMPING)
        yield point
