"""Split Hamiltonian Monte Carlo (Shahbaba et al. 2014), for a nearly standard normal density.

The normal part turns position and momentum exactly, and only what is left over kicks them. A
quarter turn gives an independent draw, often in one or two gradients. The chains form one matrix.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# Given (chains, dimension) points: the log densities, if asked for, and their gradients.
Slopes = Callable[[np.ndarray, bool], tuple[Any, np.ndarray]]


class State(NamedTuple):
    z: np.ndarray
    log_density: np.ndarray
    force: np.ndarray  # the gradient, less the standard normal's

    @classmethod
    def at(cls, slopes: Slopes, z: np.ndarray) -> "State":
        value, gradient = slopes(z, True)
        return cls(z, value, gradient + z)


def transition(
    slopes: Slopes, state: State, angles: np.ndarray, steps: int, rng: np.random.Generator
) -> tuple[State, np.ndarray]:
    """`steps` steps of each chain's (chains, 1) angle; the next state, and the gains in energy."""
    momentum = rng.standard_normal(state.z.shape)
    before = 0.5 * np.vecdot(momentum, momentum) - state.log_density
    cos, sin = np.cos(angles), np.sin(angles)
    z, force = state.z, state.force
    for step in range(steps):
        momentum += (angles if step else angles / 2) * force
        z, momentum = cos * z + sin * momentum, cos * momentum - sin * z
        value, gradient = slopes(z, step == steps - 1)
        force = gradient + z
    momentum += angles / 2 * force
    error = 0.5 * np.vecdot(momentum, momentum) - value - before
    error[~np.isfinite(error)] = np.inf
    refused = ~accepted(error, rng)
    if refused.any():
        for new, old in zip((z, value, force), state, strict=True):
            new[refused] = old[refused]
    return State(z, value, force), error


def accepted(error: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Metropolis's test."""
    return rng.standard_exponential(len(error)) > error
