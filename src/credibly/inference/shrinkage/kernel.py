"""What the kernels of a shrinkage model share: their start, and the moves of the scales."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from credibly.inference.glm.problem import Problem
from credibly.inference.glm.rows import Rows
from credibly.inference.kernel import DOUBLINGS, Info, Kernel, Schedule, Tuning
from credibly.inference.shrinkage import centred, collapsed
from credibly.inference.shrinkage.global_scale import move_global_scale
from credibly.inference.shrinkage.hierarchy import Hierarchy, Shrunk
from credibly.inference.shrinkage.marginal import Marginal
from credibly.inference.shrinkage.random_walk import RandomWalk
from credibly.inference.shrinkage.surrogate import Surrogate
from credibly.inference.shrinkage.sweep import Sweep

CHAINS, DRAWS = 4, 500
VISIBLE = 8.0  # a prior variance that the rows can see, as a multiple of their own variance
FEW = 64  # local scales: each is then swept at every step, and together they leave τ room to move
SWEEP_LENGTH = 60
ROUNDS = 3  # of collapsed moves, where building M from many columns is the greater cost
MOST_WORK = 1.2e12  # multiplications, beyond which a run is not doubled again
SCALE_WORK = 20_000  # as many as take the time of updating one local scale
GROUP_WORK = 2e7  # as many as take the time that chains save by stepping together


class ShrinkageKernel(Kernel[Shrunk]):
    """Its positions are the points of `inference.glm`. `point` has about the right likelihood."""

    target: np.ndarray  # of the surrogate's rows

    def __init__(self, problem: Problem, rows: Rows, point: np.ndarray) -> None:
        self.hierarchy = hierarchy = Hierarchy(problem)
        self.rows, self.weight = rows, problem.weight
        theta, self._hyper = np.split(np.array([point]), [problem.latent.size], axis=1)
        self._coef = hierarchy.by_coef(theta)
        self._fit(self._coef, self._hyper[:, : hierarchy.auxiliary])
        rank = len(self.root)
        self.sweep = Sweep(hierarchy, max(SWEEP_LENGTH, rank // 4))
        work = hierarchy.size * (rank**2 + SCALE_WORK)  # of one chain's step
        doublings = min(max(int(np.log2(MOST_WORK / (CHAINS * DRAWS * work))), 1), DOUBLINGS)
        warmup = 100 if hierarchy.count <= FEW else 200
        group_size = 1 if work > 10 * GROUP_WORK else 2 if work > GROUP_WORK else 0
        self.schedule = Schedule(CHAINS, warmup, DRAWS, 2 * DRAWS, doublings, group_size)

    def start(self, rng: np.random.Generator, chains: int) -> Shrunk:
        hierarchy, first = self.hierarchy, self.hierarchy.auxiliary
        coef, hyper = self._coef.repeat(chains, axis=0), self._hyper.repeat(chains, axis=0)
        # RootColumns enter more readily than a crowd of them leaves, so τ starts low.
        noise = hyper[:, 0] if hierarchy.learns_noise else math.log(hierarchy.known_noise)
        hyper[:, first] = np.minimum(hyper[:, first], noise + math.log(hierarchy.global_scale))
        hyper[:, first:] += rng.uniform(-1, 1, hyper[:, first:].shape)
        local = coef[:, hierarchy.shrunk] ** 2 + hierarchy.tau_squared(hyper)
        state = Shrunk(coef, local, hyper, *self.evaluate(coef, hyper))
        self.sweep.record(state, self._marginal(state, rng), 0)
        self.sweep.adapt()
        return state

    def step(self, rng: np.random.Generator, state: Shrunk, tuning: Tuning) -> tuple[Shrunk, Info]:
        self._move(rng, state := state.copy(), tuning)
        return state, Info()

    def position(self, state: Shrunk) -> np.ndarray:
        return np.hstack([self.hierarchy.theta(state.coef), state.hyper])

    def adapt(self, state: Shrunk, window: list[Shrunk]) -> Shrunk:
        self.sweep.adapt()
        return state

    def evaluate(self, coef: np.ndarray, hyper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A state's `log_likelihood` and `gradient`, for a kernel that keeps them."""
        return np.zeros(len(coef)), coef[:, :0]

    @abstractmethod
    def _move(self, rng: np.random.Generator, state: Shrunk, tuning: Tuning) -> None:
        """One transition, in place."""

    def _marginal(self, state: Shrunk, rng: np.random.Generator) -> Marginal:
        """Of Gaussian rows under which `state` is a posterior draw, or nearly."""
        noise = 1 / self.surrogate.precision(state.hyper)
        return Marginal(self.root, self.hierarchy.variances(state), noise, self.target)

    def _fit(self, coef: np.ndarray, auxiliary: np.ndarray) -> None:
        self.surrogate = Surrogate.about(self.hierarchy, self.rows, coef, auxiliary)
        self.root = self.surrogate.root

    def _centred(self, rng: np.random.Generator, state: Shrunk) -> None:
        centred.refresh_locals(self.hierarchy, state, rng)
        if self.hierarchy.count <= FEW:  # more would leave τ no room to move
            centred.refresh_global(self.hierarchy, state, rng)

    def _collapsed(
        self,
        rng: np.random.Generator,
        state: Shrunk,
        tuning: Tuning,
        marginal: Marginal,
        *more: Callable[[], None],
    ) -> None:
        """A reversible move of the scales with the coefficients integrated out, and fresh ones."""
        hierarchy, given = self.hierarchy, (self.hierarchy, state, marginal)
        wide = hierarchy.count > max(FEW, 4 * len(marginal.root))
        visible = VISIBLE * self.sweep.resolution
        walk = RandomWalk.of("global", tuning, rng) if hierarchy.count <= FEW else None
        moves: list[Callable[[], None]] = [partial(move_global_scale, *given, visible, rng, walk)]
        for term in range(len(hierarchy.scaled_terms)):
            walk = RandomWalk.of(term, tuning, rng)
            moves.append(partial(collapsed.move_term_scale, *given, term, walk))
        moves += [partial(self.sweep, state, marginal, rng), *more]
        moves *= ROUNDS if wide else 1
        for move in moves if rng.random() < 0.5 else moves[::-1]:
            move()
        if tuning.adapting:
            self.sweep.record(state, marginal, int(rng.integers(len(state.coef))))
        state.coef = marginal.draw(rng)
