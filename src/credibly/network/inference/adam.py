"""Adam in the metric's rotated axes (Vyas et al. 2024), which brings a chain from its random start
to the bulk of the posterior.

Optax would cost an import and a second compilation of the gradient, each longer than these few
hundred steps.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from credibly.model.parameters import Array
from credibly.network.inference.metric import Metric, estimate_metric, to_position, to_whitened


def shift(mean: Array, square: Array) -> Array:
    return jnp.clip(mean / jnp.sqrt(square + 1e-12), -1, 1)


def moments(mean: Array, square: Array, gradient: Array) -> tuple[Array, Array]:
    return mean + 0.1 * (gradient - mean), square + 0.04 * (gradient * gradient - square)


def new_axes(
    shapes: Sequence[tuple[int, int]], gradients: np.ndarray, old: Metric, mean: np.ndarray
) -> tuple[Metric, np.ndarray, np.ndarray]:
    """The axes of recent `gradients`, and both moments in them. `mean` is in the `old` axes."""
    metric = estimate_metric(shapes, gradients)
    axes = Metric(metric.rotations, np.ones_like(metric.scales))
    return axes, to_whitened(axes, to_position(old, mean, np), np), metric.scales**-2
