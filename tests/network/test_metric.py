import numpy as np
import pytest

from credibly.network.inference.metric import estimate_metric, to_position, to_whitened


def test_kronecker_curvature_is_whitened(rng):
    left, right = (
        9 * rng.normal(size=(3, 3)) + 20 * np.eye(3),
        rng.normal(size=(4, 4)) + 3 * np.eye(4),
    )
    matrices = left @ rng.normal(size=(20_000, 3, 4)) @ right
    gradients = np.column_stack([matrices.reshape(-1, 12), 30 * rng.normal(size=20_000)])
    whitened = to_whitened(estimate_metric([(3, 4)], gradients), gradients, np)
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(13), atol=5 / np.sqrt(20_000))


def test_moves_are_the_transpose_of_gradients_also_for_sides_too_long_to_rotate(rng):
    gradient, move = rng.normal(size=(2, 2 * 200 + 1 * 3 + 2))
    metric = estimate_metric([(2, 200), (1, 3)], 5 * rng.normal(size=(50, len(move))))
    expected = gradient @ to_position(metric, move, np)
    assert to_whitened(metric, gradient, np) @ move == pytest.approx(expected)
