"""The joint density of a sampled linear model and its rows, whose integral is the evidence."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_expit, logit

from credibly.estimators.linear.setup import Moments, Setup, arrays_of
from credibly.inference.exact.summary import summarise
from credibly.inference.glm.coordinates import Natural
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.rows import Rows
from credibly.inference.glm.transport import fitted_transport
from credibly.model.linear.shrunk import ShrunkWeights
from credibly.model.linear.weights import BoundedWeights
from credibly.model.priors import noise_log_density
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import single_threaded_blas
from credibly.tables.training import Training

# (chain, draw, dimension) draws in unbounded coordinates, and the log density of a batch of points.
Joint = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]

MOST_SHRUNK = 200  # weights, beyond which no Gaussian bridges to a horseshoe's posterior
LOG_LOCAL_SCALES = np.arange(-16, 20, 0.5)


def has_joint_density(posterior: LinearDraws) -> bool:
    outputs, width = posterior.weights.shape[2:]
    shrunk = isinstance(posterior.priors.weights, ShrunkWeights)
    return not shrunk or (outputs == 1 and width <= MOST_SHRUNK)


def joint_density(posterior: LinearDraws, data: Training, n_jobs: int | None = -1) -> Joint:
    """Under proper priors, and for the rows that `posterior` was sampled from.

    It includes every constant and Jacobian. Directions that the rows don't show are integrated out.
    """
    kinds = {BoundedWeights: _bounded, ShrunkWeights: _shrunk}
    with single_threaded_blas:
        draws, density = kinds.get(type(posterior.priors.weights), _gaussian)(
            posterior, data, n_jobs
        )

    def log_joint(points: np.ndarray) -> np.ndarray:
        with single_threaded_blas, np.errstate(all="ignore"):
            values = density(points)
        return np.where(np.isnan(values), -np.inf, values)

    return draws.reshape(*posterior.level.shape[:2], -1), log_joint


def _gaussian(posterior: LinearDraws, data: Training, n_jobs: int | None) -> Joint:
    """In the sampler's coordinates, where the draws are nearly standard normal."""
    problem, rows, points = _as_sampled(posterior, data, n_jobs, in_row_space=True)
    transport = fitted_transport(problem.latent, rows, points)
    return transport.coordinates(points), lambda z: transport.log_density(rows, z)


def _shrunk(posterior: LinearDraws, data: Training, n_jobs: int | None) -> Joint:
    """Each weight's own scale is integrated out, and asinh tames the spike and the tails."""
    problem, rows, points = _as_sampled(posterior, data, n_jobs, in_row_space=False)
    latent, prior = problem.latent, posterior.priors.weights
    assert isinstance(prior, ShrunkWeights)
    span, shrunk = (
        slice(problem.coordinates.first_weight, latent.size),
        prior.shrunk[prior.per_unit > 0],
    )
    knee = np.median(np.abs(points[:, span]), axis=0) / 2
    points[:, span] = np.arcsinh(points[:, span] / knee)

    def log_joint(z: np.ndarray) -> np.ndarray:
        theta, scalars = np.split(z.copy(), [latent.size], axis=1)
        w = theta[:, span] = knee * np.sinh(z[:, span])
        total = rows.values(theta, scalars[:, : latent.own]) + latent.of_scalars(scalars)[0].sum(
            axis=1
        )
        total += np.log(knee * np.cosh(z[:, span])).sum(axis=1)
        # `latent` knows only the global scale, so its density of the weights is taken out again.
        theta[:, span], scale = 0, np.exp(scalars[:, [latent.own]])
        total += latent.given(theta, scalars)[0] + len(knee) * np.log(scale[:, 0])
        noise = problem.named(scalars)[0].get("noise_scale", np.ones(len(z)))[:, None]
        slab, density = (noise * (prior.slab or math.inf)) ** -2, np.zeros_like(w)
        for log_local in LOG_LOCAL_SCALES:  # the trapezoid rule, over a half-Cauchy's log
            precision = (scale * math.exp(log_local)) ** -2 + slab
            share = 0.5 / (math.pi * math.cosh(log_local))
            density += share * np.sqrt(precision) * np.exp(-precision * w * w / 2)
        wide = -np.log(prior.wide) - (w / prior.wide) ** 2 / 2
        return total + np.where(shrunk, np.log(density), wide).sum(axis=1)

    return points, log_joint


def _as_sampled(
    posterior: LinearDraws, data: Training, n_jobs: int | None, in_row_space: bool
) -> tuple[Problem, Rows, np.ndarray]:
    """The problem, its rows, and the draws as (points, size + scalars)."""
    arrays, lead = arrays_of(posterior.design, data), posterior.level.shape[:2]
    known = (posterior.design, posterior.priors, posterior.family, data.encoding, data.target)
    problem = Setup(*known, Moments.of(arrays)).problem(arrays.matrix if in_row_space else None)

    def flat(values: np.ndarray) -> np.ndarray:
        return values.reshape(lead[0] * lead[1], *values.shape[2:])

    groups = posterior.groups
    effects = groups.effects if groups else np.zeros((*posterior.level.shape, 0))
    spreads = groups.spreads if groups else np.zeros((*lead, 0))
    natural = Natural(flat(posterior.level), flat(posterior.weights), flat(effects))
    named = {name: flat(values) for name, values in posterior.scalars.items()}
    points = np.hstack([problem.coordinates.theta(natural), problem.unnamed(named, flat(spreads))])
    return problem, problem.coordinates.rows(arrays, n_jobs), points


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
