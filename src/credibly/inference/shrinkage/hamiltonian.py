"""Split HMC of the coefficients given their scales, for a likelihood far from Gaussian.

Under the surrogate's rows they are N(mean, Σ), and the mass matrix is Σ⁻¹. As in `glm.split_hmc`,
that part of the Hamiltonian rotates position and velocity exactly. The residual depends only on
R·coef, so its gradient is Rᵀ·f, and a kick adds Σ·Rᵀ·f = V·Rᵀ·M⁻¹·f·noise to the velocity.
"""

import numpy as np

from credibly.inference.kernel import accepts
from credibly.inference.shrinkage.hierarchy import Shrunk
from credibly.inference.shrinkage.marginal import Marginal
from credibly.inference.shrinkage.surrogate import Surrogate


def follow_trajectory(
    surrogate: Surrogate,
    state: Shrunk,
    marginal: Marginal,
    step_sizes: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """`steps` steps of each chain's (chains, 1) size. Returns the log acceptance ratios."""
    root, noise, target = surrogate.root, marginal.noise, marginal.target
    mean, cos, sin = marginal.lifted(marginal.solve(target)), np.cos(step_sizes), np.sin(step_sizes)
    at, velocity, log_ratio = state.copy(), marginal.draw(rng) - mean, np.zeros(len(mean))
    for step in range(steps + 1):
        if step:
            position = at.coef - mean
            at.coef, velocity = (
                mean + cos * position + sin * velocity,
                cos * velocity - sin * position,
            )
            at.log_likelihood, at.gradient = surrogate.evaluate(at.coef, at.hyper, step == steps)
        miss, kick = target - at.coef @ root.T, step_sizes
        if step in (0, steps):
            residual = at.log_likelihood + 0.5 * np.vecdot(miss, miss) / noise[:, 0]
            log_ratio, kick = log_ratio + (residual if step else -residual), kick / 2
        force = kick * (at.gradient - miss / noise)
        change = marginal.lifted(marginal.solve(noise * force))
        log_ratio -= np.vecdot(force @ root, velocity + change / 2)  # the kinetic energy gained
        velocity += change
    state.take(at, accepts(log_ratio, rng))
    return log_ratio
