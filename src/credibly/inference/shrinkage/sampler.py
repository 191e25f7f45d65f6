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
from credibly.inference.shrinkage.hamiltonian import glide
from credibly.inference.shrinkage.hierarchy import Hierarchy, State
from credibly.inference.shrinkage.marginal import Columns, Marginal
from credibly.inference.shrinkage.surrogate import Surrogate
from credibly.inference.shrinkage.sweep import Sweep
from credibly.inference.shrinkage.walk import Walk, accepts
from credibly.runtime import progress

WINDOWS = np.array([5, 10, 20, 35, 30])  # of the warm-up; the last changes nothing but step sizes
VISIBLE = 8.0  # a prior variance that the rows can see, as a multiple of their own variance
SWEEP = 64
LENGTH = 60
MOST_STEPS = 12
NEARLY_GAUSSIAN = 0.1  # a tether below which the coefficients need no moves of their own
TARGET_ACCEPTANCE = 0.68
ROUNDS = 3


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
        self.sweep = Sweep(hierarchy, max(LENGTH, len(self.columns.root) // 4), rng)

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

    def _marginal(self, tighter: Any = 1.0) -> Marginal:
        """Of Gaussian rows under which the present state is a posterior draw, or nearly."""
        variances = self.hierarchy.variances(self.state)
        noise = 1 / self.surrogate.gain(self.state.scalars)
        return Marginal(self.columns, variances, noise, self.target, tighter)

    def _more_moves(self, marginal: Marginal) -> list[Callable[[], None]]:
        return []

    def _adapt(self, states: list[State]) -> None:  # noqa: B027
        """Learn from a window of the warm-up."""

    def _fit(self, coef: np.ndarray, own: np.ndarray) -> None:
        self.surrogate = Surrogate.about(self.hierarchy, self.rows, coef, own)
        self.columns = Columns(self.surrogate.root, len(self.hierarchy.fixed_variances))

    def _centred(self) -> None:
        centred.refresh_locals(self.hierarchy, self.state, self.rng)
        if self.hierarchy.count <= SWEEP:  # more would leave τ no room to move
            centred.refresh_global(self.hierarchy, self.state, self.rng)

    def _rescale(self, evaluate: centred.Evaluate) -> None:
        centred.dilate(self.hierarchy, self.state, evaluate, self.walks["dilation"])
        centred.stretch(self.hierarchy, self.state, evaluate, self.walks["stretch"])

    def _collapsed(self, state: State, marginal: Marginal, survey: int | None) -> None:
        """A reversible move of the scales, and fresh coefficients."""
        hierarchy, visible = self.hierarchy, VISIBLE * self.sweep.resolution
        given = (hierarchy, state, marginal)
        moves: list[Callable[[], None]] = [
            partial(
                reflect_global if hierarchy.count > SWEEP else walk_global,
                *given,
                visible,
                self.walks["global"],
            ),
            *(
                partial(collapsed.move_spread, *given, grouping, self.walks["spread", grouping])
                for grouping in range(len(hierarchy.groups))
            ),
            partial(self.sweep, state, marginal),
            *self._more_moves(marginal),
        ] * (ROUNDS if hierarchy.count > SWEEP else 1)
        for move in moves if self.rng.random() < 0.5 else moves[::-1]:
            move()
        if survey is not None:
            self.sweep.survey(state, marginal, survey)
        state.coef = marginal.draw(self.rng)


class GaussianChains(Chains):
    """Here the surrogate is exact, and the rows are read only at the start."""

    def step(self, survey: int | None = None) -> None:
        hierarchy, state, marginal = self.hierarchy, self.state, self._marginal()
        self._collapsed(state, marginal, survey)
        self._centred()
        if hierarchy.learns_noise:
            gap = self.target - state.coef @ self.surrogate.root.T
            squares = (np.vecdot(gap, gap) + self.squares) * math.exp(2 * self.surrogate.log_noise)
            centred.move_gaussian_noise(hierarchy, state, squares, self.weight, self.walks["noise"])

    def _more_moves(self, marginal: Marginal) -> list[Callable[[], None]]:
        # Given the coefficients, σ is free to move unless they can fit a good part of the rows.
        if not self.hierarchy.learns_noise or 4 * len(self.target) < self.weight:
            return []
        rest, walk = (self.weight - len(self.target), self.squares), self.walks["collapsed noise"]
        return [partial(collapsed.move_noise, self.hierarchy, self.state, marginal, rest, walk)]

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
    angle = 0.5
    _tuned = 0

    def step(self, survey: int | None = None) -> None:
        hierarchy, state, evaluate = self.hierarchy, self.state, self.surrogate.evaluate
        # Now and then a far shorter tether frees a chain from where the surrogate is poor.
        tether = self.tether * 100 ** (5 * self.rng.random((len(state.coef), 1)) - 4).clip(0)
        marginal = self._marginal(1 + tether)
        if self.tether > NEARLY_GAUSSIAN:
            self._glide(marginal)
        marginal.observe(*self._auxiliary(tether))
        proposed = state.copy()
        self._collapsed(proposed, marginal, survey)
        proposed.value, proposed.pull = evaluate(proposed.coef, proposed.scalars)
        log_ratio = self._excess(proposed, marginal, tether) - self._excess(state, marginal, tether)
        state.take(proposed, accepts(log_ratio, self.rng))
        if self.tuning:
            self._tuned += 1
            chance = np.nan_to_num(np.exp(np.minimum(log_ratio, 0))).mean()
            change = 4 * self._tuned**-0.6 * (TARGET_ACCEPTANCE - chance)
            self.tether = min(max(self.tether * math.exp(change), 0.02), 1e6)
        self._centred()
        for index in range(hierarchy.own):
            centred.move_own(hierarchy, state, evaluate, index, self.walks["own", index])
        if not hierarchy.learns_noise and self.tether > NEARLY_GAUSSIAN:
            self._rescale(evaluate)

    def _glide(self, marginal: Marginal) -> None:
        steps = min(math.ceil(math.pi / 2 / self.angle), MOST_STEPS)
        angles = self.angle * 1.25 * self.rng.random(marginal.noise.shape) ** 0.4
        log_ratio = glide(self.surrogate, self.state, marginal, angles, steps, self.rng)
        if self.tuning:
            chance = np.nan_to_num(np.exp(np.minimum(log_ratio, 0))).mean()
            self.angle = min(self.angle * math.exp((self._tuned + 1) ** -0.6 * (chance - 0.8)), 0.8)

    def _auxiliary(self, tether: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A noise and a target."""
        state, gain = self.state, self.surrogate.gain(self.state.scalars)
        noise = 1 / (gain * (1 + tether))
        pull = state.pull + np.sqrt(tether * gain) * self.rng.standard_normal(state.pull.shape)
        return noise, state.coef @ self.surrogate.root.T + noise * pull

    def _excess(self, state: State, marginal: Marginal, tether: np.ndarray) -> np.ndarray:
        """The log density of the rows and the target, less that of the target as Gaussian rows."""
        gap = (marginal.target - state.coef @ self.surrogate.root.T) / marginal.noise
        stray = gap - state.pull
        squares = np.vecdot(gap, gap) - np.vecdot(stray, stray) * (1 + 1 / tether[:, 0])
        return state.value + 0.5 * marginal.noise[:, 0] * squares

    def _adapt(self, states: list[State]) -> None:
        states = states[:: max(1, len(states) * len(self.state.coef) // 48)]
        scalars = np.vstack([state.scalars for state in states])
        self._fit(np.vstack([state.coef for state in states]), scalars[:, : self.hierarchy.own])
        self._tuned = min(self._tuned, 10)

    def _fit(self, coef: np.ndarray, own: np.ndarray) -> None:
        super()._fit(coef, own)
        state, surrogate = self.state, self.surrogate
        pulls = surrogate.evaluate(coef, own)[1] / surrogate.gain(own)
        self.target = (coef @ surrogate.root.T + pulls).mean(axis=0)
        state.value, state.pull = self.surrogate.evaluate(state.coef, state.scalars)
