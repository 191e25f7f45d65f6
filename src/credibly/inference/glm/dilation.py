"""A Metropolis move that multiplies θ and every learnt scale by one factor.

Where classes are nearly separated, the rows fix the direction of θ and hardly its length. No
Gaussian expansion describes that, so HMC creeps along the ray; this move leaps along it.
"""

import numpy as np

from credibly.inference.glm.latent import Latent
from credibly.inference.glm.rows import Rows
from credibly.inference.glm.split_hmc import accepted

TRIES = 3


def dilation(
    latent: Latent, rows: Rows, points: np.ndarray, spread: float, rng: np.random.Generator
) -> np.ndarray:
    """The next (chains, size + scalars) points. `spread` is about the sd of a log scale."""
    size, own = latent.size, latent.own

    def log_density(points: np.ndarray) -> np.ndarray:
        theta, scalars = points[:, :size], points[:, size:]
        prior = latent.given(theta, scalars)[0] + latent.of_scalars(scalars)[0].sum(axis=1)
        return prior + rows.slopes(theta, scalars[:, :own], True)[0]

    current = log_density(points)
    for attempt in range(TRIES):
        log_factor = 2.4 * spread / 2**attempt * rng.standard_normal((len(points), 1))
        proposed = points.copy()
        proposed[:, :size] *= np.exp(log_factor)
        proposed[:, size + own :] += log_factor
        value = log_density(proposed)
        taken = accepted(current - value - size * log_factor[:, 0], rng)
        points, current = (
            np.where(taken[:, None], proposed, points),
            np.where(taken, value, current),
        )
    return points
