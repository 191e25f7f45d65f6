"""The joint density of a sampled linear model and its rows, whose integral is the evidence."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_expit, logit

from credibly.inference.exact.summary import summarise
from credibly.inference.glm.coordinates import Observations
from credibly.inference.glm.latent_gaussian import standardised
from credibly.inference.glm.mode import averaged
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.transport import fitted_transport
from credibly.model.families.base import NOISE
from credibly.model.moments import Moments
from credibly.model.priors import ScalePrior
from credibly.model.priors.scale import log_scale_log_density
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import single_threaded_blas

# Draws in unbounded coordinates, and the log density of a batch of such points.
Joint = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]

MOST_SHRUNK = 200  # weights, beyond which no Gaussian bridges to a horseshoe's posterior
LOG_LOCAL_SCALES = np.arange(-16, 20, 0.5)


def has_joint_density(posterior: LinearDraws) -> bool:
    few = posterior.family.outputs == 1 and len(posterior.fixed.labels) <= MOST_SHRUNK
    return few or posterior.fixed.prior.local is None


def joint_density(posterior: LinearDraws, observed: Observations, n_jobs: int | None = -1) -> Joint:
    """With (chain, draw, dimension) draws, under proper priors and for the rows of the fit.

    It includes every constant and Jacobian. Directions that the rows don't show are integrated out.
    """
    prior = posterior.fixed.prior
    kind = _shrunk if prior.local else _gaussian if prior.bounds is None else _bounded
    with single_threaded_blas:
        draws, density = kind(posterior, observed, n_jobs)

    def log_joint(points: np.ndarray) -> np.ndarray:
        with single_threaded_blas, np.errstate(all="ignore"):
            values = density(points)
        return np.where(np.isnan(values), -np.inf, values)

    return draws.reshape(*posterior.shape, -1), log_joint


def _problem(posterior: LinearDraws, observed: Observations, in_row_space: bool) -> Problem:
    matrix = observed.matrices[posterior.fixed.key]
    moments = Moments.of(matrix, *observed[1:4])
    return Problem.of(posterior.model, moments, matrix if in_row_space else None)


def _gaussian(posterior: LinearDraws, observed: Observations, n_jobs: int | None) -> Joint:
    """In the sampler's coordinates, where the draws are nearly standard normal."""
    problem = _problem(posterior, observed, in_row_space=True)
    rows, points = problem.coordinates.rows(observed, n_jobs), problem.points(posterior)
    if not problem.latent.only_scales:
        return standardised(averaged(problem.latent, rows, points), rows, points)
    transport = fitted_transport(problem.latent, rows, points)
    return transport.coordinates(points), lambda z: transport.log_density(rows, z)


def _shrunk(posterior: LinearDraws, observed: Observations, n_jobs: int | None) -> Joint:
    """Each weight's own scale is integrated out, and asinh tames the spike and the tails."""
    problem, prior = _problem(posterior, observed, in_row_space=False), posterior.fixed.prior
    rows, points = problem.coordinates.rows(observed, n_jobs), problem.points(posterior)
    local = prior.local
    assert local is not None
    latent, span, shrunk = problem.latent, problem.coordinates.fixed.span, local.shrunk
    knee = np.median(np.abs(points[:, span]), axis=0) / 2
    points[:, span] = np.arcsinh(points[:, span] / knee)

    def log_joint(z: np.ndarray) -> np.ndarray:
        points, hyper = z.copy(), z[:, latent.size :]
        w = points[:, span] = knee * np.sinh(z[:, span])
        total = rows.values(points[:, : latent.size], hyper[:, : latent.auxiliary])
        total += np.log(knee * np.cosh(z[:, span])).sum(axis=1)
        # `latent` knows only the global scale, so of the weights it gives just their constant.
        points[:, span], scale = 0, np.exp(hyper[:, [latent.auxiliary]])
        total += latent.log_joint(lambda *_: len(knee) * np.log(scale[:, 0]), points)
        noise = np.reshape(problem.likelihood.named(hyper).get(NOISE, 1.0), (-1, 1))
        slab, density = (noise * (local.slab or math.inf)) ** -2, np.zeros_like(w)
        for log_local in LOG_LOCAL_SCALES:  # the trapezoid rule, over a half-Cauchy's log
            precision = (scale * math.exp(log_local)) ** -2 + slab
            share = 0.5 / (math.pi * math.cosh(log_local))
            density += share * np.sqrt(precision) * np.exp(-precision * w * w / 2)
        wide = -np.log(local.wide) - (w / local.wide) ** 2 / 2
        return total + np.where(shrunk[prior.root > 0], np.log(density), wide).sum(axis=1)

    return points, log_joint


def _bounded(posterior: LinearDraws, observed: Observations, n_jobs: int | None) -> Joint:
    """In the logit of each bounded value's place, a Normal intercept, and log σ."""
    model, fixed, intercept = posterior.model, posterior.fixed, posterior.model.intercept
    summary = summarise(observed.matrices[fixed.key], *observed[1:3], lambda rows: rows, n_jobs)
    moved = fixed.centre * bool(intercept and intercept.at_zero)  # to where its prior is stated
    ends = [[intercept.low], [intercept.high]] if intercept else np.zeros((2, 1))
    assert fixed.prior.bounds is not None
    low, high = np.hstack([ends, fixed.prior.bounds])
    normal, boxed = np.isinf(low), np.isfinite(low) & (low < high)
    width, drawn = (high - low)[boxed], posterior.coefficients[fixed.key][:, :, 0]
    at_centre = posterior.coefficients["intercept"][:, :, 0] if intercept else 0.0
    values = np.concatenate([at_centre - drawn @ moved[:, None], drawn], axis=2)
    parts = [logit(((values[..., boxed] - low[boxed]) / width).clip(1e-15, 1 - 1e-15))]
    parts.append(values[..., normal])
    if model.learns_noise:
        parts.append(np.log(posterior.auxiliary[NOISE])[..., None])

    def log_joint(points: np.ndarray) -> np.ndarray:
        places, free, log_sigma = np.split(points, np.cumsum([boxed.sum(), normal.sum()]), axis=1)
        values, sigma = np.tile(low, (len(points), 1)), model.known_noise
        values[:, boxed], values[:, normal] = low[boxed] + width * expit(places), free
        total = (log_expit(places) + log_expit(-places)).sum(axis=1)
        if intercept and normal[0]:
            z = (free[:, 0] - intercept.mean) / intercept.sd
            total -= z**2 / 2 + np.log(intercept.sd * np.sqrt(2 * np.pi))
        if isinstance(model.noise, ScalePrior):
            sigma = np.exp(log_sigma[:, 0])
            total += log_scale_log_density(model.noise, log_sigma[:, 0])
        w = values[:, 1:]
        miss = summary.mean[-1] - values[:, 0] - w @ (moved + summary.mean[:-1] - fixed.centre)
        residuals = summary.root[:, -1] - w @ summary.root[:, :-1].T
        squares = np.vecdot(residuals, residuals) + summary.weight * miss**2
        return total - squares / (2 * sigma**2) - summary.weight * np.log(2 * np.pi * sigma**2) / 2

    return np.concatenate(parts, axis=2), log_joint
