"""Chains for any likelihood."""

import math

import numpy as np

from credibly.inference.shrinkage import centred
from credibly.inference.shrinkage.hamiltonian import glide
from credibly.inference.shrinkage.hierarchy import State
from credibly.inference.shrinkage.marginal import Marginal
from credibly.inference.shrinkage.sampler import Chains
from credibly.inference.shrinkage.walk import accepts

NEARLY_GAUSSIAN = 0.3  # a tether below which the coefficients need no moves of their own
MOST_STEPS = 12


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
        self._jump(marginal, tether, survey)
        self._centred()
        for index in range(hierarchy.own):
            centred.move_own(hierarchy, state, evaluate, index, self.walks["own", index])
        if not hierarchy.learns_noise and self.tether > NEARLY_GAUSSIAN:
            self._rescale(evaluate)

    def _jump(self, marginal: Marginal, tether: np.ndarray, survey: int | None) -> None:
        """The collapsed moves under an auxiliary target, and their test."""
        state, proposed = self.state, self.state.copy()
        marginal.observe(*self._auxiliary(tether))
        self._collapsed(proposed, marginal, survey)
        proposed.value, proposed.pull = self.surrogate.evaluate(proposed.coef, proposed.scalars)
        log_ratio = self._excess(proposed, marginal, tether) - self._excess(state, marginal, tether)
        state.take(proposed, accepts(log_ratio, self.rng))
        if self.tuning:
            self._tuned += 1
            # While the tether is long, shortening it costs less than refusals do.
            wanted = 0.62 + 0.3 / (1 + 2 * self.tether)
            change = 4 * self._tuned**-0.6 * (wanted - _acceptance(log_ratio))
            self.tether = min(max(self.tether * math.exp(change), 0.02), 1e6)

    def _glide(self, marginal: Marginal) -> None:
        # A rare long path serves weights that the rows bound on one side only.
        turns = 3 if self.rng.random() < 0.2 else 1
        steps = turns * min(math.ceil(math.pi / 2 / self.angle), MOST_STEPS)
        angles = self.angle * 1.25 * self.rng.random(marginal.noise.shape) ** 0.4
        log_ratio = glide(self.surrogate, self.state, marginal, angles, steps, self.rng)
        if self.tuning:
            change = (self._tuned + 1) ** -0.6 * (_acceptance(log_ratio) - 0.8)
            self.angle = min(self.angle * math.exp(change), 0.8)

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


def _acceptance(log_ratio: np.ndarray) -> float:
    return float(np.nan_to_num(np.exp(np.minimum(log_ratio, 0))).mean())
