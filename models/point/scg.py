"""Møller's scaled conjugate gradient (1993): full-batch training with no learning rate and no line search."""

from collections.abc import Callable, Iterator
from itertools import count

from torch import Tensor

PROBE = 1e-3  # the length of the step over which curvature is measured; float32 resolves no shorter one


def scaled_conjugate_gradient(evaluate: Callable[[Tensor], tuple[float, Tensor]], point: Tensor) -> Iterator[Tensor]:
    """Yields the point after each iteration. `evaluate` gives the loss and its gradient at a point."""
    loss, gradient = evaluate(point)
    direction = -gradient
    damping = 1e-6
    curvature = 0.0
    moved = True
    for iteration in count(1):
        length = float(direction @ direction)
        descent = -float(direction @ gradient)
        if length > 1e-24 and descent:
            if moved:
                probe = PROBE / length**0.5
                curvature = float(direction @ (evaluate(point + probe * direction)[1] - gradient)) / probe
            if curvature + damping * length <= 0:  # the quadratic has no minimum, so damp it until it has
                damping = -2 * curvature / length + 1e-15
            bend = curvature + damping * length
            trial = point + descent / bend * direction
            trial_loss, trial_gradient = evaluate(trial)
            agreement = 2 * bend * (loss - trial_loss) / descent**2  # 1 where the quadratic is exact
            if moved := agreement >= 0:
                carried = float(trial_gradient @ (trial_gradient - gradient)) / descent
                direction = -trial_gradient + (carried * direction if iteration % len(point) else 0)
                point = trial
                loss = trial_loss
                gradient = trial_gradient
            if agreement >= 0.75:
                damping /= 4
            elif agreement < 0.25:
                damping = min(damping + bend * (1 - agreement) / length, 1e30)
        yield point
