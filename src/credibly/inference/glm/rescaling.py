"""A Metropolis move that multiplies θ and every learnt scale by one factor (Liu & Sabatti 2000).

Where classes are nearly separated, the rows fix the direction of θ and hardly its length. No
Gaussian expansion describes that, so HMC creeps along the ray; this move leaps along it.
"""

import numpy as np

from credibly.inference.glm.latent import Latent
from credibly.inference.glm.rows import Rows
from credibly.inference.kernel import accepts

TRIES = 3


def rescaled(
    latent: Latent, rows: Rows, points: np.ndarray, log_scale_sd: float, rng: np.random.Generator
) -> np.ndarray:
    """The next (chains, dimension) points."""
    size, current = latent.size, latent.log_joint(rows.values, points)
    for attempt in range(TRIES):
        log_factor = 2.4 * log_scale_sd / 2**attempt * rng.standard_normal((len(points), 1))
        proposed = points.copy()
        proposed[:, :size] *= np.exp(log_factor)
        proposed[:, size:] += log_factor * [h.is_log_sd for h in latent.hyperparameters]
        value = latent.log_joint(rows.values, proposed)
        taken = accepts(value - current + size * log_factor[:, 0], rng)
        points = np.where(taken[:, None], proposed, points)
        current = np.where(taken, value, current)
    return points
