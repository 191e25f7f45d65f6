"""The kernel for any likelihood: an auxiliary gradient sampler (Titsias & Papaspiliopoulos 2018).

With the surrogate's root R and precision g, the true gradient f and a step size δ, draw the target
t = R·coef + (f + √(g/δ)·ε)/A, where A = (1 + 1/δ)·g. If the likelihood were the surrogate, t would
be exactly Gaussian rows of precision A, so the collapsed moves apply. A Metropolis test mends the
difference, which a smaller δ makes smaller.
"""

import math

import numpy as np

from credibly.inference.kernel import Tuning, acceptance, accepts
from credibly.inference.shrinkage import centred
from credibly.inference.shrinkage.hamiltonian import follow_trajectory
from credibly.inference.shrinkage.hierarchy import Shrunk
from credibly.inference.shrinkage.kernel import ShrinkageKernel
from credibly.inference.shrinkage.marginal import Marginal
from credibly.inference.shrinkage.random_walk import RandomWalk

NEARLY_GAUSSIAN = 3.3  # a δ above which the coefficients need no moves of their own
MOST_STEPS = 12
SURROGATE_POINTS = 48


class AuxiliaryGradient(ShrinkageKernel):
    def evaluate(self, coef: np.ndarray, hyper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.surrogate.evaluate(coef, hyper)

    def adapt(self, state: Shrunk, window: list[Shrunk]) -> Shrunk:
        states = window[:: max(1, len(window) * len(state.coef) // SURROGATE_POINTS)]
        hyper = np.vstack([earlier.hyper for earlier in states])
        coef = np.vstack([earlier.coef for earlier in states])
        self._fit(coef, hyper[:, : self.hierarchy.auxiliary])
        state = state.copy()
        state.log_likelihood, state.gradient = self.evaluate(state.coef, state.hyper)
        return super().adapt(state, window)

    def _move(self, rng: np.random.Generator, state: Shrunk, tuning: Tuning) -> None:
        step_size = tuning.step_size("auxiliary", start=1.0, most=50.0)
        # Now and then a far smaller one frees a chain from where the surrogate is poor.
        delta = step_size.value / 100 ** (5 * rng.random((len(state.coef), 1)) - 4).clip(0)
        marginal = self._marginal(state, rng)
        if step_size.value < NEARLY_GAUSSIAN:
            self._hamiltonian(rng, state, tuning, marginal)
        log_ratio = self._auxiliary(rng, state, tuning, marginal, delta)
        # While δ is large, lowering it costs less than refusals do.
        step_size.update(acceptance(log_ratio), 0.62 + 0.3 / (1 + 2 / step_size.value))
        self._centred(rng, state)
        for index in range(self.hierarchy.auxiliary):
            walk = RandomWalk.of(("auxiliary", index), tuning, rng)
            centred.move_auxiliary(self.hierarchy, state, self.evaluate, index, walk)
        if not self.hierarchy.learns_noise and step_size.value < NEARLY_GAUSSIAN:
            walk = RandomWalk.of("rescaling", tuning, rng)
            centred.rescale(self.hierarchy, state, self.evaluate, walk)

    def _auxiliary(
        self,
        rng: np.random.Generator,
        state: Shrunk,
        tuning: Tuning,
        marginal: Marginal,
        delta: np.ndarray,
    ) -> np.ndarray:
        """The collapsed moves under an auxiliary target, and their test. Returns its log ratios."""
        root, precision = self.surrogate.root, self.surrogate.precision(state.hyper)
        noise = 1 / (precision * (1 + 1 / delta))
        jitter = np.sqrt(precision / delta) * rng.standard_normal(state.gradient.shape)
        marginal.observe(noise, state.coef @ root.T + noise * (state.gradient + jitter))
        proposed = state.copy()
        self._collapsed(rng, proposed, tuning, marginal)
        proposed.log_likelihood, proposed.gradient = self.evaluate(proposed.coef, proposed.hyper)

        def excess(at: Shrunk) -> np.ndarray:
            """The log density of the rows and the target, less the target's as Gaussian rows."""
            scaled = (marginal.target - at.coef @ root.T) / marginal.noise
            stray = scaled - at.gradient
            squares = np.vecdot(scaled, scaled) - np.vecdot(stray, stray) * (1 + delta[:, 0])
            return at.log_likelihood + 0.5 * marginal.noise[:, 0] * squares

        log_ratio = excess(proposed) - excess(state)
        state.take(proposed, accepts(log_ratio, rng))
        return log_ratio

    def _hamiltonian(
        self, rng: np.random.Generator, state: Shrunk, tuning: Tuning, marginal: Marginal
    ) -> None:
        step_size = tuning.step_size("hmc", start=0.5, most=0.8)
        # A rare long trajectory serves weights that the rows bound on one side only.
        quarter_turns = 3 if rng.random() < 0.2 else 1
        steps = quarter_turns * min(math.ceil(math.pi / 2 / step_size.value), MOST_STEPS)
        sizes = step_size.value * 1.25 * rng.random(marginal.noise.shape) ** 0.4
        log_ratio = follow_trajectory(self.surrogate, state, marginal, sizes, steps, rng)
        step_size.update(acceptance(log_ratio), 0.8)

    def _fit(self, coef: np.ndarray, auxiliary: np.ndarray) -> None:
        super()._fit(coef, auxiliary)
        steps = self.evaluate(coef, auxiliary)[1] / self.surrogate.precision(auxiliary)
        self.target = (coef @ self.surrogate.root.T + steps).mean(axis=0)
