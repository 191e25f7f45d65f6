"""Split HMC of the coefficients given their scales, for a likelihood far from Gaussian.

As in `glm.split_hmc`, the Gaussian part turns exactly and what is left over kicks. The likelihood
sees only x = R·coef, so the path is followed there, and the coefficients are found at its end.
With their Gaussian covariance Σ, a force f on x adds Σ·Rᵀ·f = V·Rᵀ·M⁻¹·f·noise to their velocity,
and noise·(f − noise·M⁻¹·f) to that of x. Complex numbers hold position + i·velocity.
"""

import numpy as np

from credibly.inference.shrinkage.hierarchy import State
from credibly.inference.shrinkage.marginal import Marginal
from credibly.inference.shrinkage.surrogate import Surrogate
from credibly.inference.shrinkage.walk import accepts


def glide(
    surrogate: Surrogate,
    state: State,
    marginal: Marginal,
    angles: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """`steps` steps of each chain's (chains, 1) angle. Returns the log acceptance ratios."""
    root, noise, target = surrogate.root, marginal.noise, marginal.target
    solved = marginal.solve(target)
    mean, centre = marginal.lifted(solved), target - noise * solved
    start = state.coef - mean + 1j * (marginal.draw(rng) - mean)
    x = state.coef @ root.T - centre + 1j * (start.imag @ root.T)
    turn, kicks, pull = np.exp(-1j * angles), np.zeros(x.shape, complex), state.pull

    def left_over(value: np.ndarray) -> np.ndarray:
        gap = target - centre - x.real
        return value + 0.5 * np.vecdot(gap, gap) / noise[:, 0]

    log_ratio, proposed = -left_over(state.value), state.copy()
    for step in range(steps + 1):
        force = (pull - (target - centre - x.real) / noise) * angles / (1 + (step in (0, steps)))
        solved = marginal.solve(noise * force)
        change = noise * (force - solved)
        log_ratio -= np.vecdot(force, x.imag + change / 2)
        if step == steps:
            break
        x, kicks = (x + 1j * change) * turn, (kicks + 1j * solved) * turn
        if step < steps - 1:
            pull = surrogate.pull_at(centre + x.real, state.scalars)
        else:
            proposed.coef = mean + (start * turn**steps).real + marginal.lifted(kicks.real)
            proposed.value, pull = surrogate.evaluate(proposed.coef, state.scalars)
    proposed.pull = pull
    log_ratio += left_over(proposed.value)
    state.take(proposed, accepts(log_ratio, rng))
    return log_ratio
