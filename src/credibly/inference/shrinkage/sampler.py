"""Chains for a shrinkage model: the order of their moves, and their warm-up."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np

from credibly.inference.glm.problem import Problem
from credibly.inference.glm.rows import Rows
from credibly.inference.shrinkage import centred, collapsed
from credibly.inference.shrinkage.hierarchy import Hierarchy, State
from credibly.inference.shrinkage.marginal import Marginal, bordered
from credibly.inference.shrinkage.surrogate import Surrogate
from credibly.inference.shrinkage.sweep import Sweep
from credibly.inference.shrinkage.walk import Walk, accepts
from credibly.runtime import progress

WINDOWS = np.array([5, 10, 20, 35, 30])  # of the warm-up; the last changes nothing but step sizes
VISIBLE = 4.0  # a prior variance that the rows can see, as a multiple of their own variance
SWEEP = 64
TARGET_ACCEPTANCE = 0.7


class Chains(ABC):
    """`advance` gives draws of θ and then the scalars, once `warm_up` has run.

    `start` is such a point, with about the right likelihood.
    """

    def __init__(
        self, problem: Problem, rows: Rows, start: np.ndarray, chains: int, rng: np.random.Generator
    ) -> None:
        self.hierarchy = hierarchy = Hierarchy(problem)
        self.rows, self.rng, self.weight, self.tuning = rows, rng, problem.weight, True
        theta, scalars = np.split(np.tile(start, (chains, 1)), [problem.latent.size], axis=1)
        coef, scalars = hierarchy.by_coef(theta).copy(), scalars.copy()
        local = coef[:, hierarchy.shrunk] ** 2 + hierarchy.tau_squared(scalars)
        scalars[:, hierarchy.own :] += rng.uniform(-1, 0, scalars[:, hierarchy.own :].shape)
        self.state = State(coef, local, scalars, np.zeros(chains), np.zeros((chains, 0)))
        self.walks: dict[object, Walk] = defaultdict(lambda: Walk(0.5, rng))
        self._fit(coef[:1], scalars[:1, : hierarchy.own])
        self.sweep = Sweep(hierarchy, max(SWEEP, len(self.surrogate.root) // 2), rng)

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
        return 100 if self.hierarchy.count <= SWEEP else 200

    @abstractmethod
    def step(self, survey: int | None = None) -> None:
        """One transition. `survey` names a chain from which the sweep is to learn."""

    @abstractmethod
    def _marginal(self) -> Marginal:
        """Of Gaussian rows under which the present state is a posterior draw, or nearly."""

    def _adapt(self, states: list[State]) -> None:  # noqa: B027
        """Learn from a window of the warm-up."""

    def _fit(self, coef: np.ndarray, own: np.ndarray) -> None:
        self.surrogate = Surrogate.about(self.hierarchy, self.rows, coef, own)
        self.columns = bordered(self.surrogate.root)
        shrunk = self.columns[self.hierarchy.shrunk]
        self.visible = VISIBLE / np.vecdot(shrunk, shrunk).clip(1e-100)

    def _collapsed(self, state: State, marginal: Marginal, survey: int | None) -> None:
        """A reversible move of the scales, and fresh coefficients."""
        hierarchy, visible = self.hierarchy, self.visible * marginal.noise
        given = (hierarchy, state, marginal)
        moves: list[Callable[[], None]] = [
            partial(collapsed.move_global, *given, visible, self.walks["global"]),
            *(
                partial(collapsed.move_spread, *given, grouping, self.walks["spread", grouping])
                for grouping in range(len(hierarchy.groups))
            ),
            partial(self.sweep, state, marginal),
        ]
        for move in moves if self.rng.random() < 0.5 else moves[::-1]:
            move()
        if survey is not None:
            self.sweep.survey(state, marginal, survey)
        state.coef = marginal.draw(self.rng)


class GaussianChains(Chains):
    """Here the surrogate is exact, and the rows are read only at the start."""

    def step(self, survey: int | None = None) -> None:
        hierarchy, state, marginal = self.hierarchy, self.state, self._marginal()
        # Given the coefficients, σ is free to move unless they can fit a good part of the rows.
        if hierarchy.learns_noise and 4 * len(self.target) > self.weight:
            rest = (self.weight - len(self.target), self.squares)
            collapsed.move_noise(hierarchy, state, marginal, rest, self.walks["collapsed noise"])
        self._collapsed(state, marginal, survey)
        centred.refresh_locals(hierarchy, state, self.rng)
        if hierarchy.learns_noise:
            gap = self.target - state.coef @ self.surrogate.root.T
            squares = (np.vecdot(gap, gap) + self.squares) * math.exp(2 * self.surrogate.log_noise)
            centred.move_gaussian_noise(hierarchy, state, squares, self.weight, self.walks["noise"])

    def _marginal(self) -> Marginal:
        variances, gain = (
            self.hierarchy.variances(self.state),
            self.surrogate.gain(self.state.scalars),
        )
        return Marginal(self.columns, variances, 1 / gain, self.target)

    def _fit(self, coef: np.ndarray, own: np.ndarray) -> None:
        super()._fit(coef, own)
        self.target, self.squares = self.surrogate.least_squares(self.weight)


class GeneralChains(Chains):
    """Any likelihood, by an auxiliary target in the manner of Titsias & Papaspiliopoulos (2018).

    With the surrogate's root R and gain g, the true pull p and a tuned `tether` κ, the target is
    t = R·coef + (p + √(κg)·ε)/A, where A = (1 + κ)·g. If the likelihood were the surrogate, t would
    be Gaussian rows of precision A, exactly. A Metropolis test mends the difference, which a
    shorter tether (a larger κ) makes smaller.
    """

    tether = 1.0
    _tuned = 0

    def step(self, survey: int | None = None) -> None:
        hierarchy, state, evaluate = self.hierarchy, self.state, self.surrogate.evaluate
        proposed, marginal = state.copy(), self._marginal()
        self._collapsed(proposed, marginal, survey)
        proposed.value, proposed.pull = evaluate(proposed.coef, proposed.scalars)
        log_ratio = self._excess(proposed, marginal) - self._excess(state, marginal)
        state.take(proposed, accepts(log_ratio, self.rng))
        if self.tuning:
            self._tuned += 1
            chance = np.nan_to_num(np.exp(np.minimum(log_ratio, 0))).mean()
            change = 4 * self._tuned**-0.6 * (TARGET_ACCEPTANCE - chance)
            self.tether = min(max(self.tether * math.exp(change), 0.02), 1e6)
        centred.refresh_locals(hierarchy, state, self.rng)
        for index in range(hierarchy.own):
            centred.move_own(hierarchy, state, evaluate, index, self.walks["own", index])
        if not hierarchy.learns_noise and self.tether > 0.5:
            centred.dilate(hierarchy, state, evaluate, self.walks["dilation"])

    def _marginal(self) -> Marginal:
        state, gain = self.state, self.surrogate.gain(self.state.scalars)
        noise = 1 / (gain * (1 + self.tether))
        pull = state.pull + np.sqrt(self.tether * gain) * self.rng.standard_normal(state.pull.shape)
        target = state.coef @ self.surrogate.root.T + noise * pull
        return Marginal(self.columns, self.hierarchy.variances(state), noise, target)

    def _excess(self, state: State, marginal: Marginal) -> np.ndarray:
        """The log density of the rows and the target, less that of the target as Gaussian rows."""
        gap = (marginal.target - state.coef @ self.surrogate.root.T) / marginal.noise
        stray = gap - state.pull
        squares = np.vecdot(gap, gap) - np.vecdot(stray, stray) * (1 + 1 / self.tether)
        return state.value + 0.5 * marginal.noise[:, 0] * squares

    def _adapt(self, states: list[State]) -> None:
        states = states[:: max(1, len(states) * len(self.state.coef) // 48)]
        scalars = np.vstack([state.scalars for state in states])
        self._fit(np.vstack([state.coef for state in states]), scalars[:, : self.hierarchy.own])
        self._tuned = min(self._tuned, 10)

    def _fit(self, coef: np.ndarray, own: np.ndarray) -> None:
        super()._fit(coef, own)
        state = self.state
        state.value, state.pull = self.surrogate.evaluate(state.coef, state.scalars)
