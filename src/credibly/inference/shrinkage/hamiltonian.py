"""Split HMC of the coefficients given their scales, for a likelihood far from Gaussian.

As in `glm.split_hmc`, the Gaussian part is integrated exactly. The likelihood sees only
x = R·coef, so the trajectory is followed there, and the coefficients are found at its end.
With their Gaussian covariance Σ, a force f on x adds Σ·Rᵀ·f = V·Rᵀ·M⁻¹·f·noise to their velocity,
and noise·(f − noise·M⁻¹·f) to that of x. Complex numbers hold position + i·velocity.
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
    solved = marginal.solve(target)
    mean, centre = marginal.lifted(solved), target - noise * solved
    start = state.coef - mean + 1j * (marginal.draw(rng) - mean)
    x = state.coef @ root.T - centre + 1j * (start.imag @ root.T)
    rotation = np.exp(-1j * step_sizes)
    impulses = np.zeros(x.shape, complex)
    gradient = state.gradient

    def residual(value: np.ndarray) -> np.ndarray:
        distance = target - centre - x.real
        return value + 0.5 * np.vecdot(distance, distance) / noise[:, 0]

    log_ratio, proposed = -residual(state.log_likelihood), state.copy()
    for step in range(steps + 1):
        kick = step_sizes / 2 if step in (0, steps) else step_sizes
        force = kick * (gradient - (target - centre - x.real) / noise)
        solved = marginal.solve(noise * force)
        change = noise * (force - solved)
        log_ratio -= np.vecdot(force, x.imag + change / 2)
        if step == steps:
            break
        x, impulses = (x + 1j * change) * rotation, (impulses + 1j * solved) * rotation
        if step < steps - 1:
            gradient = surrogate.gradient_at(centre + x.real, state.hyper)
        else:
            proposed.coef = mean + (start * rotation**steps).real + marginal.lifted(impulses.real)
            proposed.log_likelihood, gradient = surrogate.evaluate(proposed.coef, state.hyper)
    proposed.gradient = gradient
    log_ratio += residual(proposed.log_likelihood)
    state.take(proposed, accepts(log_ratio, rng))
    return log_ratio
