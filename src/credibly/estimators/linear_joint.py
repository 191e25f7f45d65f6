"""The joint density of a sampled linear model and its rows, whose integral is the evidence."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_expit, logit

from credibly.estimators import linear_sampled
from credibly.inference.exact.summary import summarise
from credibly.model.linear.weights import BoundedWeights
from credibly.model.priors import noise_log_density
from credibly.posterior.linear.draws import LinearDraws
from credibly.tables.training import Training

# (chain, draw, dimension) draws in unbounded coordinates, and the log density of a batch of points.
Joint = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]


def joint_density(posterior: LinearDraws, data: Training, n_jobs: int | None) -> Joint:
    """Under proper priors, and for the rows that `posterior` was sampled from."""
    if isinstance(posterior.priors.weights, BoundedWeights):
        return _bounded(posterior, data, n_jobs)
    return linear_sampled.joint_density(posterior, data, n_jobs)


def _bounded(posterior: LinearDraws, data: Training, n_jobs: int | None) -> Joint:
    """In the logit of each bounded value's place, a Normal intercept, and log σ."""
    priors, weights = posterior.priors, posterior.priors.weights
    assert isinstance(weights, BoundedWeights)
    intercept, noise, centre = priors.intercept, priors.noise, priors.scales.centre
    summary = summarise(data.rows.values, data.y, data.weights, posterior.design.matrix, n_jobs)
    lean = centre * bool(intercept and intercept.at_zero)
    low = np.append(intercept.low if intercept else 0, weights.low)
    high = np.append(intercept.high if intercept else 0, weights.high)
    normal, boxed = np.isinf(low), np.isfinite(low) & (low < high)
    width, drawn = (high - low)[boxed], posterior.weights[:, :, 0]
    values = np.concatenate([posterior.level - drawn @ lean[:, None], drawn], axis=2)
    parts = [logit(((values[..., boxed] - low[boxed]) / width).clip(1e-15, 1 - 1e-15))]
    parts.append(values[..., normal])
    if not isinstance(noise, float):
        parts.append(np.log(posterior.scalars["noise_scale"])[..., None])

    def log_joint(points: np.ndarray) -> np.ndarray:
        places, free, log_sigma = np.split(points, np.cumsum([boxed.sum(), normal.sum()]), axis=1)
        values = np.tile(low, (len(points), 1))
        values[:, boxed], values[:, normal] = low[boxed] + width * expit(places), free
        total = (log_expit(places) + log_expit(-places)).sum(axis=1)
        if intercept and normal[0]:
            z = (free[:, 0] - intercept.mean) / intercept.scale
            total -= z**2 / 2 + np.log(intercept.scale * np.sqrt(2 * np.pi))
        sigma = noise if isinstance(noise, float) else np.exp(log_sigma[:, 0])
        if noise is not None and not isinstance(noise, float):
            total += noise_log_density(noise, sigma) + np.log(sigma)
        w = values[:, 1:]
        miss = summary.mean[-1] - values[:, 0] - w @ (lean + summary.mean[:-1] - centre)
        residuals = summary.root[:, -1] - w @ summary.root[:, :-1].T
        squares = np.vecdot(residuals, residuals) + summary.weight * miss**2
        return total - squares / (2 * sigma**2) - summary.weight * np.log(2 * np.pi * sigma**2) / 2

    return np.concatenate(parts, axis=2), log_joint
