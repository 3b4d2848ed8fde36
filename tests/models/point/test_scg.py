"""The scaled conjugate gradient."""

import pytest
import torch

from metercast.models.point.scg import scaled_conjugate_gradient


def test_scaled_conjugate_gradient_solves_a_quadratic_and_rosenbrocks_valley():
    def minimum(loss, start, iterations):
        points = scaled_conjugate_gradient(lambda x: (loss(x).item(), torch.func.grad(loss)(x)), start.double())
        return [next(points) for _ in range(iterations)][-1].tolist()

    stiffness = torch.tensor([1, 10, 100, 1000.0])
    assert minimum(lambda x: (stiffness * (x - 2) ** 2).sum(), torch.zeros(4), 8) == pytest.approx([2] * 4, abs=1e-5)
    valley = minimum(lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2, torch.tensor([-1.2, 1]), 200)
    assert valley == pytest.approx([1, 1], abs=1e-3)
