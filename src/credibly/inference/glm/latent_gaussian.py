"""Block updates of a latent Gaussian model (after Rue & Held 2005), for any prior precision Q(h).

An expansion of the likelihood makes θ Gaussian given the hyperparameters h, with the precision
Q(h) + information = L·Lᵀ. Write θ = mean(h) + L(h)⁻ᵀ·z. The posterior of h and z is then

    marginal(h) · exp(−|z|²/2) · exp(remainder(θ)),

where the marginal is that under the expansion, and the remainder is what the expansion misses of
the log likelihood. So z is nearly standard normal whatever h is, and there is no funnel. A step
moves h with z held, by Metropolis–Hastings, and z with h held, by split HMC. Neither needs a
gradient by h. With Gaussian noise there is no remainder, and z is drawn afresh.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.inference.glm import paths
from credibly.inference.glm.arrow import ArrowFactor
from credibly.inference.glm.copula import Copula
from credibly.inference.glm.latent import Precision
from credibly.inference.glm.mode import Mode, averaged
from credibly.inference.glm.rescaling import rescaled
from credibly.inference.glm.rows import Rows
from credibly.inference.glm.split_hmc import FEWEST_TO_ADAPT, Point, trajectory
from credibly.inference.kernel import Info, Kernel, Points, Schedule, Tuning, acceptance, accepts
from credibly.model.families.classes import Classes
from credibly.runtime import stop_if_interrupted

BLOCK = 5  # the most hyperparameters that are proposed at once
WALK_ACCEPTANCE = 0.35
BATCH_CELLS = 2**21
# Of the importance sampling that fits the copula.
ROUNDS, TRIALS, FEWEST_TRIALS, MOST_TRIAL_WORK = 4, 400, 100, 1.2e9

Batched = Callable[[np.ndarray], np.ndarray]  # with a row for each point, in and out


class Frame(NamedTuple):
    """For each chain: the hyperparameters, and the Gaussian of θ that goes with them."""

    scores: np.ndarray  # under the copula
    hyper: np.ndarray
    precision: Precision
    factor: ArrowFactor
    whitened: np.ndarray  # Lᵀ·mean
    peak: np.ndarray  # of the expansion less θᵀQθ/2, which at any z is this less |z|²/2
    log_weight: np.ndarray  # the log marginal, less the copula's log density


def _where(chains: np.ndarray, proposed: Any, held: Any) -> Any:
    """`held`, with the chains of this mask taken from `proposed`, throughout a frame's parts."""
    if isinstance(held, np.ndarray):
        return np.where(chains, proposed.T, held.T).T
    if isinstance(held, ArrowFactor):
        return held.where(chains, proposed)
    if isinstance(held, slice | sparse.csr_array):
        return held
    parts = map(partial(_where, chains), proposed, held)
    return type(held)(*parts) if hasattr(held, "_fields") else type(held)(parts)


@dataclass
class BlockUpdates(Kernel[Points]):
    schedule: Schedule
    mode: Mode
    copula: Copula
    exact_rows: Rows
    rows: Rows  # in float32, where that is exact enough
    is_exact: bool = False  # whether the expansion is the log likelihood itself
    is_fitted: bool = False  # whether the copula is, better than a short warm-up could
    _fresh_acceptance: dict[int, deque[float]] = field(default_factory=dict)  # late in warm-up
    # What the last step worked out about the state that it gave. Only time depends on it.
    _last: tuple[Points, Frame, np.ndarray, np.ndarray] | None = None

    @classmethod
    @np.errstate(all="ignore")
    def about(cls, mode: Mode, rows: Rows, rng: np.random.Generator) -> "BlockUpdates":
        """Adaptive importance sampling fits the copula to the marginal, which needs no rows."""
        covariance = np.linalg.inv(mode.hyper_precision())
        copula = Copula.like_gaussian(mode.hyper, covariance, mode.latent.straightening)
        kernel = cls(schedule_for(mode, rows), _about_zero(mode), copula, rows, rows)
        kernel.is_exact = rows.likelihood.is_gaussian
        trials = min(TRIALS, round(MOST_TRIAL_WORK / mode.factoring_work))
        points, weights = list[np.ndarray](), list[np.ndarray]()
        for done in range(ROUNDS if trials >= FEWEST_TRIALS else 0):
            scores = 1.1 * rng.standard_normal((trials, len(mode.hyper)))
            logs = kernel.log_density(scores) + 0.5 * np.vecdot(scores, scores) / 1.1**2
            ratios = np.exp(logs - logs.max())
            ratios = ratios.clip(max=np.quantile(ratios, 0.98)) + 1e-300
            points.append(kernel.copula.hyper(scores)[0])
            weights.append(ratios / ratios.mean())
            later = slice(done // 2, None)  # the first rounds may have missed a tail
            draws = np.vstack(points[later])
            kernel.copula = kernel.copula.refitted(draws, np.concatenate(weights[later]))
        kernel.is_fitted = bool(points) and kernel.is_exact and not mode.latent.has_paths
        return kernel

    def start(self, rng: np.random.Generator, chains: int) -> Points:
        """From the approximation, drawn in where the true density is far lower."""
        size, count = self.mode.latent.size, len(self.mode.hyper)
        scores, z = rng.standard_normal((chains, count)), rng.standard_normal((chains, size))
        for _ in range(30):
            frame = self.frame(scores)
            weights = frame.log_weight + self.remainder(frame, z)
            if not (far := ~(weights > np.fmax.reduce(weights) - size / 2 - 20)).any():
                break
            scores[far], z[far] = 0.6 * scores[far], 0.6 * z[far]
        return self._placed(frame, z)

    def step(self, rng: np.random.Generator, state: Points, tuning: Tuning) -> tuple[Points, Info]:
        if self._last and self._last[0] is state:
            _, frame, z, remainder = self._last
        else:
            frame, z = self.located(state.points)
            remainder = self.remainder(frame, z)
        frame, remainder = self._move_hyperparameters(rng, frame, z, remainder, tuning)
        if self.is_exact:
            z, info = rng.standard_normal(z.shape), Info()
        else:
            gradient = partial(self._gradient, frame)
            point = Point(z, remainder - 0.5 * np.vecdot(z, z), gradient(z, False)[1] + z)
            point, info, _ = trajectory(gradient, point, rng, tuning)
            z, remainder = point.z, point.log_density + 0.5 * np.vecdot(point.z, point.z)
        state, latent = self._placed(frame, z), self.mode.latent
        self._last = state, frame, z, remainder
        if latent.has_paths and isinstance(self.rows.likelihood.family, Classes):
            state = Points(rescaled(latent, self.rows, state.points, paths.RESCALING, rng))
        return state, info

    def _move_hyperparameters(
        self,
        rng: np.random.Generator,
        frame: Frame,
        z: np.ndarray,
        remainder: np.ndarray,
        tuning: Tuning,
    ) -> tuple[Frame, np.ndarray]:
        """Twice for each block of them, with z held. Gives the new frame and remainder."""
        count = frame.hyper.shape[1]
        blocks = np.array_split(np.arange(count), math.ceil(count / BLOCK))
        for block, is_first in product(blocks, (True, False)):
            # Fresh scores leap far. A random walk frees a chain from where those are seldom drawn,
            # so the second move is a walk as often as fresh ones are refused.
            rates = self._fresh_acceptance.setdefault(block[0], deque([0.0], maxlen=20))
            is_fresh = is_first or rng.random() < sum(rates) / len(rates)
            scores, noise = frame.scores.copy(), rng.standard_normal((len(z), len(block)))
            walk = tuning.step_size(block[0], 1.0, most=2.5, least=0.01)
            if is_wide := is_fresh and (self.mode.latent.has_paths or not is_first):
                noise = paths.widened(noise, rng)
            scores[:, block] = noise if is_fresh else scores[:, block] + walk.value * noise
            proposed = self.frame(scores)
            there = self.remainder(proposed, z)
            log_ratio = proposed.log_weight + there - frame.log_weight - remainder
            if is_wide:
                log_ratio += paths.log_widening(frame.scores[:, block]) - paths.log_widening(noise)
                is_near = paths.is_near(self.mode, frame.hyper) & paths.is_near(
                    self.mode, proposed.hyper
                )
                log_ratio[~is_near] = -np.inf
            if not is_fresh:
                log_ratio += 0.5 * (frame.scores**2 - scores**2).sum(axis=1)
                walk.update(acceptance(log_ratio), WALK_ACCEPTANCE)
            elif tuning.adapting:
                rates.append(acceptance(log_ratio).mean())
            taken = accepts(log_ratio, rng)
            frame, remainder = _where(taken, proposed, frame), np.where(taken, there, remainder)
        return frame, remainder

    def position(self, state: Points) -> np.ndarray:
        return state.points

    def is_tuned(self, window: list[Points], tuning: Tuning) -> bool:
        return self.is_fitted and len(window) > 10

    def evaluations(self, tuning: Tuning) -> float:
        return 2 * math.ceil(len(self.mode.hyper) / BLOCK)

    def adapt(self, state: Points, window: list[Points]) -> Points:
        points, latent = np.vstack([earlier.points for earlier in window]), self.mode.latent
        if len(points) < FEWEST_TO_ADAPT or self.is_fitted:
            return state
        self.copula, self._last = self.copula.refitted(points[:, latent.size :]), None
        if not self.is_exact:
            mode, rows = averaged(latent, self.exact_rows, points), self.exact_rows
            mode = (
                paths.sharpened(mode, rows, points)
                if paths.can_be_sharp(self.mode, self.rows)
                else mode
            )
            self.mode = _about_zero(mode)
            theta, hyper = latent.split(points[:: 1 + len(points) // 24])
            self.rows = self.exact_rows.fastest(theta, hyper[:, : latent.auxiliary])
        return state

    def frame(self, scores: np.ndarray) -> Frame:
        stop_if_interrupted()
        hyper, log_density = self.copula.hyper(scores)
        latent, given = self.mode.latent, self.mode.conditional(hyper)
        precision, factor, whitened = given
        peak = self.mode.expansion.at(self.mode.theta, hyper[:, : latent.auxiliary])[0]
        peak = peak + 0.5 * np.vecdot(whitened, whitened)
        prior = precision.log_constant + latent.log_hyperprior(hyper)
        log_weight = peak + prior - factor.log_determinant - log_density
        if paths.can_be_sharp(self.mode, self.rows):
            whitened = paths.scored(given, self.exact_rows, hyper[:, : latent.auxiliary])
        return Frame(scores, hyper, precision, factor, whitened, peak, log_weight)

    def log_density(self, scores: np.ndarray) -> np.ndarray:
        """The marginal of any number of scores, up to a constant."""
        weights = self.in_batches(lambda batch: self.frame(batch).log_weight, scores)
        return np.where(np.isnan(weights), -np.inf, weights) - 0.5 * np.vecdot(scores, scores)

    def with_coefficients(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Points whose θ is drawn from the Gaussian that goes with the scores."""

        def points(batch: np.ndarray) -> np.ndarray:
            z = rng.standard_normal((len(batch), self.mode.latent.size))
            return self._placed(self.frame(batch), z).points

        return self.in_batches(points, scores)

    def in_batches(self, function: Batched, values: np.ndarray) -> np.ndarray:
        latent = self.mode.latent
        cells = latent.size * (latent.size - latent.lead + 2 * latent.lead_width)
        step = 1 + BATCH_CELLS // cells
        return np.concatenate([function(values[j : j + step]) for j in range(0, len(values), step)])

    def located(self, points: np.ndarray) -> tuple[Frame, np.ndarray]:
        """The frames and the z of (chains, dimension) points."""
        theta, hyper = self.mode.latent.split(points)
        frame = self.frame(self.copula.scores(hyper))
        # Lᵀ·θ is L⁻¹ of the whole precision times θ.
        product = frame.factor.ratio[:, None] * (self.mode.expansion.information @ theta.T).T
        product += frame.precision.times(theta)
        return frame, frame.factor.whiten(product) - frame.whitened

    def remainder(self, frame: Frame, z: np.ndarray) -> np.ndarray:
        if self.is_exact:
            return np.zeros(len(z))
        theta = self._theta(frame, z)
        true = self.rows.values(theta, frame.hyper[:, : self.mode.latent.auxiliary])
        squares = np.vecdot(z, z) - np.vecdot(frame.precision.times(theta), theta)
        return true + 0.5 * squares - frame.peak

    def _gradient(self, frame: Frame, z: np.ndarray, value: bool) -> tuple[np.ndarray, np.ndarray]:
        """The remainder less |z|²/2 (if `value`), and its gradient."""
        stop_if_interrupted()
        theta, auxiliary = self._theta(frame, z), frame.hyper[:, : self.mode.latent.auxiliary]
        true, d_theta, _ = self.rows.gradient(theta, auxiliary, value)
        d_prior = frame.precision.times(theta)
        gradient = frame.factor.whiten(d_theta - d_prior)
        return true - 0.5 * np.vecdot(d_prior, theta) - frame.peak, gradient

    def _theta(self, frame: Frame, z: np.ndarray) -> np.ndarray:
        return frame.factor.colour(frame.whitened + z)

    def _placed(self, frame: Frame, z: np.ndarray) -> Points:
        return Points(np.hstack([self._theta(frame, z), frame.hyper]))


def schedule_for(mode: Mode, rows: Rows) -> Schedule:
    """The chains move as one array, so while a step is cheap, more of them cost little. Otherwise
    few are best: to pass R-hat, each chain needs about as many draws however many there are."""
    passes = 0 if rows.likelihood.is_gaussian else 500 * len(rows.y)
    work = mode.factoring_work + passes
    if mode.latent.has_paths:  # whose scales are slower to settle
        chains = 16 if work < 1e6 else 8 if work < 1e8 else 4
        return Schedule(chains, warmup=60, draws=300, most_draws=600)
    if work < 1e6:
        return Schedule(16, warmup=40, draws=150, most_draws=600, doublings=5)
    return Schedule(4, warmup=60, draws=300, most_draws=600, doublings=5)


def _about_zero(mode: Mode) -> Mode:
    """The same expansion. About any other θ, a tiny sd would make two huge terms cancel."""
    return replace(mode, expansion=mode.expansion.moved(0 * mode.theta, mode.expansion.auxiliary))


def standardised(mode: Mode, rows: Rows, points: np.ndarray) -> tuple[np.ndarray, Batched]:
    """Draws as the kernel's z and scores, which are nearly standard normal; and the log joint
    density of the rows and a batch of such coordinates, with every constant."""
    size = mode.latent.size
    covariance = np.atleast_2d(np.cov(points[:, size:], rowvar=False))
    copula = Copula.like_gaussian(mode.hyper, covariance, mode.latent.straightening)
    copula = copula.refitted(points[:, size:])
    kernel = BlockUpdates(Schedule(0, 0, 0), _about_zero(mode), copula, rows, rows)

    def coordinates(batch: np.ndarray) -> np.ndarray:
        frame, z = kernel.located(batch)
        return np.hstack([z, frame.scores])

    def log_density(batch: np.ndarray) -> np.ndarray:
        frame, z = kernel.frame(batch[:, size:]), batch[:, :size]
        normal = -0.5 * np.vecdot(batch, batch) - kernel.copula.log_constant
        normal -= 0.5 * frame.scores.shape[1] * math.log(2 * math.pi)
        return frame.log_weight + kernel.remainder(frame, z) + normal

    return kernel.in_batches(coordinates, points), partial(kernel.in_batches, log_density)
