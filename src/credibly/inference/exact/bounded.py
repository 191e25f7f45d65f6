"""Weights within bounds: a truncated Gaussian, or with no noise, a uniform on a polytope.

Both are sampled by Gibbs steps along lines, as in hit-and-run (Smith 1984). The lines are each
coordinate, and the principal axes of the warm-up's draws, so bounds that bind hard don't slow it.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from credibly.inference.chains import Effort, sample
from credibly.inference.exact.region import Region, region_of
from credibly.inference.exact.solve import TOO_FEW_FOR_FLAT_NOISE
from credibly.inference.exact.summary import FEWER_COLUMNS, RowSummary
from credibly.inference.kernel import Info, Kernel, Schedule, State, Tuning, next_log_noise
from credibly.model.linear import ImproperError, LinearModel
from credibly.model.priors import Flat, ScalePrior
from credibly.model.priors.scale import log_scale_log_density
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.outcome import Outcome
from credibly.runtime import require_memory

FEWEST_TO_ADAPT = 8  # steps


def sample_bounded(
    model: LinearModel, summary: RowSummary, effort: Effort, rng: np.random.Generator
) -> Outcome:
    size = len(summary.mean)
    require_memory(80 * size**2, f"A bounded prior on {size - 1:,} columns", FEWER_COLUMNS)
    region = region_of(summary, model)
    kernel = TruncatedGibbs(region, summary.weight, model)

    def posterior_of(positions: np.ndarray) -> LinearDraws:
        joined = region.origin + positions[..., :-1] @ region.basis.T
        return LinearDraws.of_gaussian(model, joined, positions[..., -1])

    if not region.basis.shape[1] and not model.learns_noise:  # the rows and bounds leave one point
        shape = (effort.chains or kernel.schedule.chains, effort.draws or 1, 1)
        return Outcome(posterior_of(np.full(shape, model.known_noise)), "mcmc")
    return sample(kernel, posterior_of, len(region.origin), effort, rng)


@dataclass
class Inside(State):
    v: np.ndarray  # in the region's coordinates
    sigma: np.ndarray


class TruncatedGibbs(Kernel[Inside]):
    schedule = Schedule(chains=4, warmup=200, draws=1000)

    def __init__(self, region: Region, rows: float, model: LinearModel) -> None:
        self.region, self.rows, self.model, count = region, rows, model, region.basis.shape[1]
        if isinstance(model.noise, Flat) and rows - count <= 1:
            raise ImproperError(TOO_FEW_FOR_FLAT_NOISE)
        self.lines = np.eye(count)
        if model.noise != 0 and count:  # at first, the axes of the untruncated Gaussian
            self.lines = np.vstack([np.linalg.svd(region.data)[2], self.lines])

    def start(self, rng: np.random.Generator, chains: int) -> Inside:
        count, sigma = self.lines.shape[1], self.model.known_noise
        if self.model.learns_noise:
            sigma = np.linalg.norm(self.region.target) / math.sqrt(max(self.rows - count, 1))
            sigma = max(sigma, 1e-13 * self.model.target_scale)
        return Inside(np.zeros((chains, count)), np.full(chains, sigma))

    def step(self, rng: np.random.Generator, state: Inside, tuning: Tuning) -> tuple[Inside, Info]:
        v, sigma = state.v, state.sigma
        for line in self.lines:
            v = self._along(line, v, sigma, rng.random(len(v)))
        if isinstance(self.model.noise, ScalePrior):
            squares = ((self.region.target - v @ self.region.data.T) ** 2).sum(axis=1) + 1e-300
            log_prior = partial(log_scale_log_density, self.model.noise)
            sigma = np.exp(next_log_noise(np.log(sigma), squares, self.rows, log_prior, rng))
        return Inside(v, sigma), Info()

    def position(self, state: Inside) -> np.ndarray:
        return np.column_stack([state.v, state.sigma])

    def adapt(self, state: Inside, window: list[Inside]) -> Inside:
        if len(window) >= FEWEST_TO_ADAPT and state.v.shape[1] > 1:
            seen = np.vstack([earlier.v for earlier in window])
            sd = seen.std(axis=0) + 1e-300
            axes = np.linalg.svd((seen - seen.mean(axis=0)) / sd, full_matrices=False)[2]
            self.lines = np.vstack([axes * sd, np.eye(len(sd))])
        return state

    def leap(
        self, rng: np.random.Generator, state: Inside, count: int
    ) -> tuple[Inside, np.ndarray] | None:
        """On a line the draws are exact, and evenly spaced, so quantiles have no sampling error."""
        if self.model.noise != 0 or state.v.shape[1] > 1:
            return None
        size = len(state.v) * count
        q = (rng.permutation(size) + 0.5) / size
        v = self._along(np.ones(1), np.zeros((size, 1)), np.zeros(size), q)
        return state, np.column_stack([v, np.zeros(size)]).reshape(-1, count, 2)

    def _along(
        self, line: np.ndarray, v: np.ndarray, sigma: np.ndarray, q: np.ndarray
    ) -> np.ndarray:
        """v, moved along `line` to the quantiles q of the conditional distribution there."""
        region, speed = self.region, self.region.constraints @ line
        met = np.abs(speed) > 1e-12 * np.abs(line).max()
        at = v @ region.constraints[met].T
        one, other = (region.low[met] - at) / speed[met], (region.high[met] - at) / speed[met]
        low = np.minimum(one, other).max(axis=1, initial=-np.inf).clip(max=0)
        high = np.maximum(one, other).min(axis=1, initial=np.inf).clip(min=0)
        along = region.prior @ line
        precision = np.full(len(v), along @ along)
        linear = (region.prior_target - v @ region.prior.T) @ along
        if self.model.noise != 0:
            along = region.data @ line
            precision += along @ along / sigma**2
            linear += (region.target - v @ region.data.T) @ along / sigma**2
        return v + np.outer(truncated_quantile(precision, linear, low, high, q), line)


def truncated_quantile(
    precision: np.ndarray, linear: np.ndarray, low: np.ndarray, high: np.ndarray, q: np.ndarray
) -> np.ndarray:
    """Quantiles of the density ∝ exp(linear·t − precision·t²/2) on [low, high]."""
    with np.errstate(all="ignore"):
        root, centre = np.sqrt(precision), linear / precision
        a, b = (low - centre) * root, (high - centre) * root
        # Mirrored into the lower tail, where log Φ keeps its digits.
        sign = np.where(a > 0, -1, 1)
        a, b = np.minimum(sign * a, sign * b), np.maximum(sign * a, sign * b)
        z = ndtri_exp(np.logaddexp(log_ndtr(a) + np.log1p(-q), log_ndtr(b) + np.log(q)))
        width = high - low
        flat = (precision * width + np.abs(linear)) * width < 1e-8
        t = np.where(flat | (width == 0), low + q * width, centre + sign * z / root)
        return t.clip(low, high)
