"""Adam in the metric's rotated axes (Vyas et al. 2024), which brings a chain from its random start
to the bulk of the posterior.

It runs in NumPy on the sampler's own gradient: Optax would cost an import and a second compilation
of that gradient, each longer than these few hundred steps.
"""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from credibly.inference.network.metric import Metric, estimate_metric, to_position, to_whitened

_ROTATE_EVERY = 25
_REMEMBERED = 50


def ascend(
    gradient_at: Callable[[np.ndarray], Generator[Any, Any, np.ndarray]],
    position: np.ndarray,
    shapes: Sequence[tuple[int, int]],
    rates: np.ndarray,
    steps: int,
) -> Generator[Any, Any, np.ndarray]:
    """The position after `steps` steps uphill. Each coordinate's rate falls to 0 at the end.

    Whatever `gradient_at` yields on its way to a gradient is passed on; see `chain`.
    """
    free = rates > 0
    recent: deque[np.ndarray] = deque(maxlen=_REMEMBERED)
    momentum, axes = np.zeros(len(position)), None
    for step in range(steps):
        gradient = yield from gradient_at(position)
        if not np.isfinite(gradient).all():
            position = 0.9 * position
            continue
        recent.append(gradient := gradient * free)
        if axes is None or step % _ROTATE_EVERY == 0:
            metric = estimate_metric(shapes, np.array(recent))
            axes, square = Metric(metric.rotations, 1.0), metric.scales.astype(float) ** -2
        momentum += 0.1 * (gradient - momentum)
        latest, mean = to_whitened(axes, np.stack([gradient, momentum]), np)
        square += 0.04 * (latest * latest - square)
        move = to_position(axes, np.clip(mean / np.sqrt(square + 1e-12), -1, 1), np)
        position = position + min(1.0, 2 * (1 - step / steps)) * rates * move
    return position
