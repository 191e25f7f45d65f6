"""Laplace's approximation, its evidence, and its check by importance sampling."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from credibly.inference.chains import Effort, require_room
from credibly.inference.glm.latent import Values
from credibly.inference.glm.mode import Mode
from credibly.inference.glm.problem import Problem
from credibly.posterior.diagnostics import PARETO_LIMIT, Diagnostics
from credibly.posterior.linear.approximate import GaussianApproximation, LinearLaplace
from credibly.posterior.outcome import Outcome

DRAWS, FEWEST_DRAWS, MOST_CELLS = 1000, 150, 2 * 10**6  # fewer where there are very many groups
LEAST_CHECKED_SHARE = 0.3  # of the effort. A briefer fit is judged by its held-out predictions.
LEAST_EFFICIENCY = 0.1  # the share of the draws that importance weights may leave in effect
CHECK_DRAWS, FEWEST_CHECK_DRAWS = 1000, 100
CHECK_CELLS = 10**8  # rows × draws, beyond which fewer are drawn


def by_laplace(
    problem: Problem, mode: Mode, values: Values, effort: Effort, rng: np.random.Generator
) -> Outcome:
    """`values` gives the log likelihood for the check."""
    laplace = Laplace.of(mode)
    draws = min(DRAWS, max(MOST_CELLS // (1 + mode.latent.lead), FEWEST_DRAWS))
    draws = effort.draws or min(draws, round(DRAWS * effort.share))
    require_room(1, draws, problem.reported)
    points, gaussian = laplace.draw(draws, rng)[None], _gaussian(problem, laplace)
    posterior = problem.posterior(points, rng, LinearLaplace, gaussian=gaussian)
    is_checked = effort.share >= LEAST_CHECKED_SHARE
    diagnostics = laplace.check(values, problem.weight, rng) if is_checked else Diagnostics()
    caveat = "tuned" if problem.scaled_terms else None if is_checked and diagnostics.ok else "rough"
    evidence = laplace.log_evidence() if problem.model.proper else None
    return Outcome(posterior, "laplace", diagnostics, (), evidence, caveat)


class Laplace(NamedTuple):
    """Gaussian in θ and in the auxiliary parameters. Learnt scales stay at the mode's."""

    mode: Mode
    root: np.ndarray  # of the covariance of the auxiliary parameters

    @classmethod
    def of(cls, mode: Mode) -> "Laplace":
        count = mode.latent.auxiliary
        if not count:
            return cls(mode, np.zeros((0, 0)))
        return cls(mode, np.linalg.cholesky(np.linalg.inv(mode.hyper_precision())[:count, :count]))

    def log_evidence(self) -> float:
        """Given the learnt scales."""
        mode = self.mode
        joint = mode.expansion.value + self._log_prior(mode.theta[None], mode.hyper[None])[0]
        dimension = mode.latent.size + mode.latent.auxiliary
        volume = np.log(self.root.diagonal()).sum() - mode.factor.log_determinant[0]
        return float(joint + volume + 0.5 * dimension * math.log(2 * math.pi))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, dimension) points, in mirrored pairs so that their mean is the mode."""
        z = rng.standard_normal(((count + 1) // 2, self.mode.latent.size + len(self.root)))
        return self._points(np.vstack([z, -z])[:count])

    def check(self, values: Values, rows: float, rng: np.random.Generator) -> Diagnostics:
        """Weigh draws by the true posterior, and see how few of them carry the weight."""
        latent = self.mode.latent
        count = int(np.clip(CHECK_CELLS / rows, FEWEST_CHECK_DRAWS, CHECK_DRAWS))
        z = rng.standard_normal((count, latent.size + latent.auxiliary))
        theta, hyper = latent.split(self._points(z))
        with np.errstate(all="ignore"):
            ratios = values(theta, hyper[:, : latent.auxiliary]) + self._log_prior(theta, hyper)
        ratios = np.nan_to_num(ratios + 0.5 * np.vecdot(z, z), nan=-np.inf)
        ratios = (ratios - ratios.max()).clip(-700)
        efficiency = np.exp(ratios).mean() ** 2 / np.exp(2 * ratios).mean()
        k = _pareto_k(ratios)
        # Nearly equal weights have no tail to speak of, whatever shape is fitted to it.
        if efficiency > LEAST_EFFICIENCY and (k <= PARETO_LIMIT or efficiency > 0.5):
            return Diagnostics(pareto_k=k)
        problem = (
            "Laplace's approximation is poor here, so its intervals and evidence may be off: "
            f"weighed by the true posterior, its draws count for {efficiency:.1%} of their number, "
            f'with a Pareto k of {k:.2f}. Fit all the rows with method="mcmc".'
        )
        return Diagnostics.of([problem], pareto_k=k)

    def _points(self, z: np.ndarray) -> np.ndarray:
        mode, size = self.mode, self.mode.latent.size
        hyper = np.tile(mode.hyper, (len(z), 1))
        hyper[:, : len(self.root)] += z[:, size:] @ self.root.T
        theta = mode.theta + mode.factor.colour(z[:, :size])
        return np.hstack([theta + z[:, size:] @ self.root.T @ mode.slopes, hyper])

    def _log_prior(self, theta: np.ndarray, hyper: np.ndarray) -> np.ndarray:
        latent = self.mode.latent
        priors = enumerate(latent.hyperparameters[: latent.auxiliary])
        return latent.log_prior(theta, hyper) + sum(p.log_density(hyper[:, j]) for j, p in priors)


def _gaussian(problem: Problem, laplace: Laplace) -> GaussianApproximation:
    """The intercept and fixed effects come last in θ, so the factor's end gives their marginal."""
    mode, coordinates, fixed = laplace.mode, problem.coordinates, problem.coordinates.fixed
    size = problem.likelihood.outputs * (fixed.root.shape[1] + bool(problem.model.intercept))
    first = mode.factor.inverse.shape[1] - size
    columns = np.zeros((max(size, 1), mode.latent.size))
    columns[:size, mode.latent.size - size :] = mode.factor.inverse[0, first:, first:]
    if mode.slopes.any():
        columns = np.vstack([columns, laplace.root.T @ mode.slopes])

    def joined(by_term: dict[str, np.ndarray]) -> np.ndarray:
        effects = by_term[fixed.term.key]
        return np.dstack([by_term.get("intercept", np.zeros((*effects.shape[:2], 1))), effects])

    mean = joined(coordinates.coefficients(mode.theta[None]))[0]
    root = joined(coordinates.coefficients(columns, about_zero=True)).transpose(1, 2, 0)
    if fixed.row_space is None:
        return GaussianApproximation(mean, root)
    sd = problem.fixed_sd(mode.hyper)
    return GaussianApproximation(mean, root, sd * fixed.term.prior.root, sd * fixed.root)


def _pareto_k(log_ratios: np.ndarray) -> float:
    if np.ptp(log_ratios) < 1e-6:
        return 0.0
    from arviz_stats.base import array_stats

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            # psislw takes log likelihoods, whose negatives are the ratios of leaving a row out.
            k = float(array_stats.psislw(-log_ratios, axis=-1)[1])
        except ValueError:  # one draw holds all the weight, and the tail is flat
            return math.inf
    return math.inf if math.isnan(k) else k
