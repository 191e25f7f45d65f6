"""Weights within bounds: a truncated Gaussian, or with no noise, a uniform on a polytope.

Both are sampled by Gibbs steps along lines. The lines are the principal axes of the draws so far
during warm-up, and fixed afterwards, so bounds that bind hard don't slow the chain.
"""

import math

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from credibly.inference.chains import run_chains
from credibly.inference.exact.region import Region, region_of
from credibly.inference.exact.summary import RowSummary
from credibly.model.linear.prior import ImproperError, LinearPrior
from credibly.model.priors import Flat, NoisePrior, noise_log_density
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.linear.design import Design
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import progress


def sample_bounded(
    design: Design,
    summary: RowSummary,
    priors: LinearPrior,
    chains: int | None,
    warmup: int | None,
    draws: int | None,
    rng: np.random.Generator,
) -> tuple[LinearDraws, Diagnostics]:
    region = region_of(summary, priors)
    sampler = BoundedChains(region, summary, priors, chains or 4, rng)
    sampler.warm_up(200 if warmup is None else warmup)
    moving = np.append(region.basis.any(axis=1), isinstance(priors.noise, NoisePrior))
    names = np.array(["intercept", *design.names, "noise_scale"])[moving].tolist()
    if names:
        kept, diagnostics = run_chains(
            sampler.advance, lambda d: (d[..., moving], names), draws, 1000
        )
    else:  # the rows and the bounds leave one point
        kept, diagnostics = sampler.advance(draws or 1, 1), Diagnostics()
    level, weights, scalars = kept[..., :1], kept[:, :, None, 1:-1], {"noise_scale": kept[..., -1]}
    return LinearDraws(design, priors, "gaussian", level, weights, scalars), diagnostics


class BoundedChains:
    """Chains in step. `advance` gives (chain, draw, [level, w, σ])."""

    def __init__(
        self,
        region: Region,
        summary: RowSummary,
        priors: LinearPrior,
        chains: int,
        rng: np.random.Generator,
    ) -> None:
        self.region, self.rng, self.noise, self.rows = region, rng, priors.noise, summary.weight
        count = region.basis.shape[1]
        if isinstance(self.noise, Flat) and self.rows - count <= 1:
            raise ImproperError(
                "There are too few rows to bound a flat prior on the noise, so the posterior is "
                "improper. Leave noise out, or give it a proper prior such as HalfNormal."
            )
        residual = float(np.linalg.norm(region.target)) / math.sqrt(max(self.rows - count, 1))
        start = max(residual, 1e-13 * priors.scales.target_scale)
        self.sigma = np.full(chains, self.noise if isinstance(self.noise, float) else start)
        self.v = np.zeros((chains, count))
        self.lines = np.eye(count)
        if self.noise != 0 and count:
            # At first, the axes of the untruncated Gaussian, and each coordinate by itself.
            self.lines = np.vstack([np.linalg.svd(region.data)[2], self.lines])

    def warm_up(self, steps: int) -> None:
        for length in (steps // 4, steps // 4, steps // 2):
            if length >= 10 and self.v.shape[1] > 1:
                seen = self._steps(length, "Warming up")[0].reshape(-1, self.v.shape[1])
                spread = seen.std(axis=0) + 1e-300
                axes = np.linalg.svd((seen - seen.mean(axis=0)) / spread, full_matrices=False)[2]
                self.lines = np.vstack([axes * spread, np.eye(len(spread))])

    def advance(self, draws: int, thin: int) -> np.ndarray:
        chains, count = self.v.shape
        if self.noise == 0 and count == 1:
            # On a line the draws are exact, and evenly spread, so quantiles have no sampling error.
            levels = (self.rng.permutation(chains * draws) + 0.5) / (chains * draws)
            self.v = np.zeros((len(levels), 1))
            self._move(np.ones(1), levels, np.zeros(len(levels)))
            v, self.v = self.v.reshape(chains, draws, 1), np.zeros((chains, 1))
            sigma = np.zeros((chains, draws))
        else:
            v, sigma = (part[:, thin - 1 :: thin] for part in self._steps(draws * thin, "Sampling"))
        return np.dstack([self.region.origin + v @ self.region.basis.T, sigma])

    def _steps(self, length: int, stage: str) -> tuple[np.ndarray, np.ndarray]:
        kept, sigmas = (
            np.empty((len(self.v), length, self.v.shape[1])),
            np.empty((len(self.v), length)),
        )
        for step in range(length):
            progress(stage, step / length)
            for line in self.lines:
                self._move(line, self.rng.random(len(self.v)), self.sigma)
            if isinstance(self.noise, NoisePrior):
                self._update_noise(self.noise)
            kept[:, step], sigmas[:, step] = self.v, self.sigma
        return kept, sigmas

    def _move(self, line: np.ndarray, levels: np.ndarray, sigma: np.ndarray) -> None:
        """Move along `line` to the quantiles `levels` of the conditional distribution there."""
        region, v = self.region, self.v
        speed = region.walls @ line
        met = np.abs(speed) > 1e-12 * np.abs(line).max()
        at = v @ region.walls[met].T
        one, other = (region.low[met] - at) / speed[met], (region.high[met] - at) / speed[met]
        low = np.minimum(one, other).max(axis=1, initial=-np.inf).clip(max=0)
        high = np.maximum(one, other).min(axis=1, initial=np.inf).clip(min=0)
        along = region.tie @ line
        precision = np.full(len(v), along @ along)
        pull = (region.tie_target - v @ region.tie.T) @ along
        if self.noise != 0:
            along = region.data @ line
            precision += along @ along / sigma**2
            pull += (region.target - v @ region.data.T) @ along / sigma**2
        self.v = v + np.outer(truncated_quantile(precision, pull, low, high, levels), line)

    def _update_noise(self, prior: NoisePrior) -> None:
        """Metropolis steps on log σ: one proposed from the likelihood, and one nearby."""
        squares = ((self.region.target - self.v @ self.region.data.T) ** 2).sum(axis=1) + 1e-300
        chains = len(squares)

        def log_prior(sigma: np.ndarray) -> np.ndarray:
            return noise_log_density(prior, sigma) + np.log(sigma)

        def log_likelihood(sigma: np.ndarray) -> np.ndarray:
            return -self.rows * np.log(sigma) - squares / sigma**2 / 2

        with np.errstate(over="ignore", invalid="ignore"):
            new = np.sqrt(squares / self.rng.chisquare(self.rows, chains))
            odds = log_prior(new) - log_prior(self.sigma)
            self.sigma = np.where(-self.rng.exponential(size=chains) < odds, new, self.sigma)
            new = self.sigma * np.exp(self.rng.normal(size=chains) / math.sqrt(self.rows))
            odds = (
                log_prior(new)
                + log_likelihood(new)
                - log_prior(self.sigma)
                - log_likelihood(self.sigma)
            )
            self.sigma = np.where(-self.rng.exponential(size=chains) < odds, new, self.sigma)


def truncated_quantile(
    precision: np.ndarray, pull: np.ndarray, low: np.ndarray, high: np.ndarray, q: np.ndarray
) -> np.ndarray:
    """Quantiles of the density ∝ exp(pull·t − precision·t²/2) on [low, high]."""
    with np.errstate(all="ignore"):
        root, centre = np.sqrt(precision), pull / precision
        a, b = (low - centre) * root, (high - centre) * root
        # Mirrored into the lower tail, where log Φ keeps its digits.
        sign = np.where(a > 0, -1, 1)
        a, b = np.minimum(sign * a, sign * b), np.maximum(sign * a, sign * b)
        z = ndtri_exp(np.logaddexp(log_ndtr(a) + np.log1p(-q), log_ndtr(b) + np.log(q)))
        width = high - low
        level = (precision * width + np.abs(pull)) * width < 1e-8
        return np.where(level | (width == 0), low + q * width, centre + sign * z / root).clip(
            low, high
        )
