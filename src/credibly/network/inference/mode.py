"""The posterior mode of a network's weights, with any learnt scales set by the evidence.

Each round finds the Hessian, and runs L-BFGS in the coordinates that it whitens. The first rounds
also move the scales, which then stay as they are until the weights have converged.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
import scipy

from credibly.errors import DataError
from credibly.inference.chains import Effort
from credibly.network.inference.backprop import likelihood_and_gradient
from credibly.network.inference.gauss_newton import GaussNewton, hessian_at
from credibly.network.inference.problem import LogPosterior
from credibly.network.inference.scales import rescaled, weight_scales, with_noise
from credibly.network.model.density import hyperparameters_of, log_prior, matrices
from credibly.runtime import progress, single_threaded_blas, task_map

TUNING_ROUNDS, FINAL_ROUNDS, ROUND_STEPS = 20, 40, 100
_SETTLED_SCALES, _NARROWING = 0.005, 0.3  # moves of a log scale
_SETTLED, _UNSETTLED = 1e-8, 1e-3  # gain in log posterior over a round, for each row
_MOST_STARTS, _START_WORK, _START_STEPS = 24, 3e5, 150  # the work is rows × weights × starts
_ROUNDINGS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)  # L-BFGS stalls at ReLU's sharp corner


class NetworkMode(NamedTuple):
    position: np.ndarray
    log_posterior: float  # the log likelihood − ‖z‖²/2
    hessian: GaussNewton
    converged: bool

    @property
    def log_evidence(self) -> float:
        """Laplace's approximation, at the scales in `position`."""
        return self.log_posterior - 0.5 * self.hessian.log_determinant()

    def laplace_draws(self, draws: int | None, rng: np.random.Generator) -> np.ndarray:
        """(draws, dimension) positions in mirrored pairs: of all weights, or of the last layer's.

        Their mean is the mode. With as many pairs as weights, their covariance is exact too.
        """
        block = self.hessian.blocks[-1]
        size = len(block.index)
        pairs = -(-draws // 2) if draws else int(np.clip(2e6 // len(self.position), 50, 500))
        z = rng.standard_normal((pairs, size))
        tall, signs = np.linalg.qr(z if pairs >= size else z.T)
        tall *= np.sign(np.diag(signs)) * np.sqrt(max(pairs, size))
        moves = block.inverse_root(tall if pairs >= size else tall.T)
        positions = np.tile(self.position, (2 * pairs, 1))
        positions[::2, block.index] += moves
        positions[1::2, block.index] -= moves
        return positions


def find_modes(
    problem: LogPosterior, effort: Effort, rng: np.random.Generator
) -> list[NetworkMode]:
    """A mode for each chain, the best first. Where starts are cheap a chain tries several."""
    chains, seed = effort.chains or 1, int(rng.integers(2**63))
    starts = max(1, min(_MOST_STARTS, int(_START_WORK // problem.work)) // math.isqrt(chains))

    def chain(index: int) -> NetworkMode:
        chain_rng = np.random.default_rng([seed, index])
        with single_threaded_blas, np.errstate(over="ignore", invalid="ignore"):
            drawn = (_start(problem, chain_rng) for _ in range(starts))
            tried = [_optimise(problem, start, None, steps=_START_STEPS) for start in drawn]
            position, log_posterior = max(tried, key=lambda result: result[1])
            if log_posterior == -np.inf:
                raise DataError(
                    "The likelihood overflowed at every start. Keep standardize=True, and look "
                    "for extreme values in the table."
                )
            return _converge(problem, _tune(problem, position))

    modes = task_map(chain, range(chains), effort.n_jobs)
    # Under scales of their own, the densities of two modes say nothing of which is better.
    tuned = len({mode.position[problem.structure.weight_count :].tobytes() for mode in modes}) > 1
    return sorted(modes, key=lambda mode: -(mode.log_evidence if tuned else mode.log_posterior))


def _start(problem: LogPosterior, rng: np.random.Generator) -> np.ndarray:
    """Weights of a workable size whatever the prior."""
    structure, constants = problem.structure, problem.constants
    position = np.zeros(structure.dimension)
    at = hyperparameters_of(structure, np.arange(structure.dimension))
    if structure.classifies:  # classes tell little, and would leave all weights at 0
        position[at.layers] = 0.5 * (constants.layer_log_sd > 0)
    if structure.varying_noise and constants.layer_log_sd[-1] > 0:
        position[at.noise_head] = -1.0
    scales = matrices(structure, weight_scales(problem, position))
    size_of_inputs = np.sqrt(np.square(problem.rows.x).mean(axis=1).sum() + 1)
    for index, (z, scale) in enumerate(zip(matrices(structure, position), scales, strict=True)):
        size = np.minimum(scale, 1 / (size_of_inputs if index == 0 else math.sqrt(z.shape[1])))
        z[:] = size * rng.standard_normal(z.shape) / np.where(scale > 0, scale, 1.0)
    if structure.varying_noise:
        matrices(structure, position)[-1][-1] = 0.0
    return position


def _tune(problem: LogPosterior, position: np.ndarray) -> np.ndarray:
    """Keep updating the scales while the evidence, after the weights have followed, goes up.

    MacKay's updates take the Hessian to be fixed. In a network it grows with the weights, so
    unchecked they widen the prior for ever; where they fail, the layers' scales are narrowed.
    """
    count = problem.structure.weight_count
    best, evidence, hessian = position, -np.inf, _hessian(problem, position)
    layer_moves, failures = deque([None, -_NARROWING, 0.0]), 0
    for _ in range(TUNING_ROUNDS):
        determined = hessian.determined()
        trial = with_noise(problem, best, determined.sum())
        trial = rescaled(problem, trial, determined, layer_moves[0] if evidence > -np.inf else 0.0)
        if evidence == -np.inf or np.abs(trial - best)[count:].max() > _SETTLED_SCALES:
            if np.array_equal(trial, best):
                break
            trial, log_posterior = _optimise(problem, trial, _hessian(problem, trial))
            around = _hessian(problem, trial)
            prior = log_prior(*problem[:2], trial, np) + 0.5 * trial[:count] @ trial[:count]
            if (
                trial_evidence := log_posterior - 0.5 * around.log_determinant() + prior
            ) > evidence:
                best, evidence, hessian, failures = trial, trial_evidence, around, 0
                continue
        layer_moves.rotate(-1)
        if (failures := failures + 1) == len(layer_moves):
            break
    return best


def _converge(problem: LogPosterior, position: np.ndarray) -> NetworkMode:
    rows = max(problem.rows.weight.sum(), 10.0)
    gain, log_posterior, corners = np.inf, -np.inf, problem.structure.activation == "relu"
    for rounding in _ROUNDINGS if corners else (0.0,):
        log_posterior = -np.inf
        for _ in range(FINAL_ROUNDS // (4 if corners else 1)):
            before, hessian = log_posterior, _hessian(problem, position, rounding)
            position, log_posterior = _optimise(problem, position, hessian, rounding)
            if (gain := log_posterior - before) < _SETTLED * rows:
                break
    return NetworkMode(
        position, log_posterior, _hessian(problem, position, 0.0), gain < _UNSETTLED * rows
    )


def _hessian(
    problem: LogPosterior, position: np.ndarray, rounding: float = _ROUNDINGS[0]
) -> GaussNewton:
    scales = weight_scales(problem, position)
    return hessian_at(problem, problem.parameters(position), scales, rounding)


def _optimise(
    problem: LogPosterior,
    position: np.ndarray,
    hessian: GaussNewton | None,
    rounding: float = _ROUNDINGS[0],
    steps: int = ROUND_STEPS,
) -> tuple[np.ndarray, float]:
    """The position after some steps of L-BFGS on the weights, and its log posterior."""
    structure, count = problem.structure, problem.structure.weight_count
    scales, values = weight_scales(problem, position), problem.parameters(position)
    means = np.concatenate([mean.ravel() for mean in problem.constants.means])
    # Without a Hessian, steps are taken in the weights themselves, however wide their prior.
    inverse_root = hessian.inverse_root if hessian else lambda u: u / np.maximum(scales, 1.0)

    def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
        progress("Finding the mode")
        z = position[:count] + inverse_root(move)
        moved = values._replace(layers=matrices(structure, means + scales * z))
        fit, gradient = likelihood_and_gradient(problem, moved, rounding)
        if not np.isfinite(fit + gradient.sum()):
            return np.inf, np.zeros(count)
        return 0.5 * z @ z - fit, inverse_root(z - scales * gradient)

    options = {"maxiter": steps, "ftol": 1e-14, "gtol": 1e-8, "maxcor": 20}
    result = scipy.optimize.minimize(
        loss, np.zeros(count), jac=True, method="L-BFGS-B", options=options
    )
    return np.concatenate(
        [position[:count] + inverse_root(result.x), position[count:]]
    ), -result.fun
