"""Integrate one scale out, on a grid that finds the mass by itself.

The trapezoid rule converges exponentially on smooth bumps, and its nodes are the components of the
predictive mixture, which SciPy's integrators would not hand back.
"""

from collections.abc import Callable

import numpy as np

NATS = 30.0  # nodes this far below the peak hold about 1e-13 of the mass
AGREEMENT = 2e-5  # halving the step squares the error, so the finer grid is good to 1e-9
MAX_NODES = 1000


def quadrature(
    log_density: Callable[[np.ndarray], np.ndarray], low: float, high: float, tilt: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Nodes x, and log weights whose exponentials sum to the integral of exp(log_density).

    The grid also covers the mass of exp(tilt·x + log_density), for moments of a log scale.
    """
    x = np.linspace(low, high, 129)
    while True:
        values = log_density(x)
        tilted = values + tilt * x
        mass = np.flatnonzero((values >= values.max() - NATS) | (tilted >= tilted.max() - NATS))
        kept = slice(max(mass[0] - 1, 0), mass[-1] + 2)
        x, values = x[kept], values[kept]
        if len(x) > 24 or x[-1] - x[0] < 1e-9:
            break
        x = np.linspace(x[0], x[-1], 41)
    while len(x) < MAX_NODES and not _converged(values):
        middles = (x[1:] + x[:-1]) / 2
        places = np.arange(1, len(x))
        x, values = np.insert(x, places, middles), np.insert(values, places, log_density(middles))
    return x, values + np.log(x[1] - x[0])


def _converged(values: np.ndarray) -> bool:
    """Whether the even and the odd nodes agree about the mass, and about where it lies."""
    weights = np.exp(values - values.max())
    weights /= weights.sum()
    position = np.arange(len(values)) - np.arange(len(values)) @ weights
    signed = weights * (-1.0) ** np.arange(len(values))
    drift = abs(signed @ position) / (np.sqrt(weights @ position**2) + 1e-300)
    return bool(max(abs(signed.sum()), drift / 8) < AGREEMENT)
