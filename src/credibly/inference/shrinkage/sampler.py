"""Chains for a shrinkage model: the order of their moves, and their warm-up."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from credibly.inference.glm.problem import Problem
from credibly.inference.glm.rows import Rows
from credibly.inference.shrinkage import centred, collapsed
from credibly.inference.shrinkage.global_scale import reflect_global, walk_global
from credibly.inference.shrinkage.hierarchy import Hierarchy, State
from credibly.inference.shrinkage.marginal import Columns, Marginal
from credibly.inference.shrinkage.surrogate import Surrogate
from credibly.inference.shrinkage.sweep import Sweep
from credibly.inference.shrinkage.walk import Walk
from credibly.runtime import progress

WINDOWS = np.array([5, 10, 20, 35, 30])  # of the warm-up; the last changes nothing but step sizes
VISIBLE = 8.0  # a prior variance that the rows can see, as a multiple of their own variance
FEW = 64  # local scales: each is then swept at every step, and together they leave τ room to move
SWEEP_LENGTH = 60
ROUNDS = 3  # of collapsed moves, where building M from many columns is the greater cost


class Chains(ABC):
    """`advance` gives draws of θ and then the scalars, once `warm_up` has run.

    `start` is such a point, with about the right likelihood.
    """

    target: np.ndarray  # of the surrogate's rows

    def __init__(
        self, problem: Problem, rows: Rows, start: np.ndarray, chains: int, rng: np.random.Generator
    ) -> None:
        self.hierarchy = hierarchy = Hierarchy(problem)
        self.rows, self.rng, self.weight, self.tuning = rows, rng, problem.weight, True
        theta, scalars = np.split(np.tile(start, (chains, 1)), [problem.latent.size], axis=1)
        coef, scalars = hierarchy.by_coef(theta).copy(), scalars.copy()
        # Columns enter more readily than a crowd of them leaves, so τ starts low.
        noise = scalars[:, 0] if hierarchy.learns_noise else math.log(hierarchy.known_noise)
        low = noise + math.log(hierarchy.weights.global_scale)
        scalars[:, hierarchy.own] = np.minimum(scalars[:, hierarchy.own], low)
        scalars[:, hierarchy.own :] += rng.uniform(-1, 1, scalars[:, hierarchy.own :].shape)
        local = coef[:, hierarchy.shrunk] ** 2 + hierarchy.tau_squared(scalars)
        self.state = State(coef, local, scalars, np.zeros(chains), np.zeros((chains, 0)))
        self.walks: dict[object, Walk] = defaultdict(lambda: Walk(0.5, rng))
        self._fit(coef[:1], scalars[:1, : hierarchy.own])
        self.sweep = Sweep(hierarchy, max(SWEEP_LENGTH, len(self.columns.root) // 4), rng)

    def warm_up(self, length: int | None) -> None:
        length = self.default_warmup if length is None else length
        windows = np.diff(np.rint(WINDOWS.cumsum() * length / WINDOWS.sum()), prepend=0).astype(int)
        chains, done = len(self.state.coef), 0
        with np.errstate(all="ignore"):
            self.sweep.survey(self.state, self._marginal(), 0)
            self.sweep.learn()
            for window in windows[windows > 0]:
                states = []
                for _ in range(window):
                    progress("Warming up", done / length)
                    self.step(survey=done % chains)
                    states.append(self.state.copy())
                    done += 1
                self.sweep.learn()
                if done < length:
                    self._adapt(states[window // 3 :])
        self.tuning = False
        for walk in self.walks.values():
            walk.tuning = False

    def advance(self, count: int, thin: int) -> np.ndarray:
        state = self.state
        coef, scalars = (np.empty((len(v), count, v.shape[1])) for v in (state.coef, state.scalars))
        stage = "Sampling" if thin == 1 else f"Sampling on, to {thin} times the length"
        with np.errstate(all="ignore"):
            for index in range(count):
                for _ in range(thin):
                    progress(stage, index / count)
                    self.step()
                coef[:, index], scalars[:, index] = self.state.coef, self.state.scalars
        return np.concatenate([[self.hierarchy.theta(c) for c in coef], scalars], axis=2)

    @property
    def default_warmup(self) -> int:
        return 100 if self.hierarchy.count <= FEW else 200

    @abstractmethod
    def step(self, survey: int | None = None) -> None:
        """One transition. `survey` names a chain from which the sweep is to learn."""

    def _marginal(self, tighter: Any = 1.0) -> Marginal:
        """Of Gaussian rows under which the present state is a posterior draw, or nearly."""
        variances = self.hierarchy.variances(self.state)
        noise = 1 / self.surrogate.gain(self.state.scalars)
        return Marginal(self.columns, variances, noise, self.target, tighter)

    def _more_moves(self, marginal: Marginal) -> list[Callable[[], None]]:
        """Collapsed moves that only this kind of chain has."""
        return []

    def _adapt(self, states: list[State]) -> None:  # noqa: B027
        """Learn from a window of the warm-up."""

    def _fit(self, coef: np.ndarray, own: np.ndarray) -> None:
        self.surrogate = Surrogate.about(self.hierarchy, self.rows, coef, own)
        self.columns = Columns(self.surrogate.root, len(self.hierarchy.fixed_variances))

    def _centred(self) -> None:
        centred.refresh_locals(self.hierarchy, self.state, self.rng)
        if self.hierarchy.count <= FEW:  # more would leave τ no room to move
            centred.refresh_global(self.hierarchy, self.state, self.rng)

    def _rescale(self, evaluate: centred.Evaluate) -> None:
        centred.dilate(self.hierarchy, self.state, evaluate, self.walks["dilation"])
        centred.stretch(self.hierarchy, self.state, evaluate, self.walks["stretch"])

    def _collapsed(self, state: State, marginal: Marginal, survey: int | None) -> None:
        """A reversible move of the scales, and fresh coefficients."""
        hierarchy, visible = self.hierarchy, VISIBLE * self.sweep.resolution
        given = (hierarchy, state, marginal)
        move_global = reflect_global if hierarchy.count > FEW else walk_global
        wide = hierarchy.count > max(FEW, 4 * len(marginal.root))
        moves: list[Callable[[], None]] = [
            partial(move_global, *given, visible, self.walks["global"]),
            *(
                partial(collapsed.move_spread, *given, grouping, self.walks["spread", grouping])
                for grouping in range(len(hierarchy.groups))
            ),
            partial(self.sweep, state, marginal),
            *self._more_moves(marginal),
        ] * (ROUNDS if wide else 1)
        for move in moves if self.rng.random() < 0.5 else moves[::-1]:
            move()
        if survey is not None:
            self.sweep.survey(state, marginal, survey)
        state.coef = marginal.draw(self.rng)
