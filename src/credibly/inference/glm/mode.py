"""Newton's method for the mode of θ, with the scalars set by the evidence.

The rows are seen only through `one_pass`, so they may be in memory, in files or on a cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from credibly.errors import DataError
from credibly.inference.glm.arrow import Arrow, Factor
from credibly.inference.glm.latent import Latent
from credibly.inference.glm.quadratic import Quadratic, as_dense
from credibly.model.linear.prior import ImproperError
from credibly.runtime import progress

# Given θ and the likelihood's scalars, the sum of every chunk's `Rows.expand` there.
OnePass = Callable[[np.ndarray, np.ndarray], Quadratic]

MOST_PASSES = 300
PROPER_PRIORS = "a proper prior, such as the default or Normal(), for the weights and the intercept"
COLLINEAR = (
    "The posterior is improper: the prior is flat, and some columns are constant, collinear or "
    f"more than the rows can tell apart. Drop those columns, or use {PROPER_PRIORS}."
)
SEPARATED = (
    "The posterior is improper: the prior is flat, and the columns perfectly separate a class, or "
    f"some counts of 0, from the rest, so that nothing bounds the weights. Use {PROPER_PRIORS}."
)


class Conditional(NamedTuple):
    """The Gaussian that an expansion gives θ, at given scalars."""

    factor: Factor
    step: np.ndarray  # from the point of the expansion to the mean
    decrement: float  # that step's squared length, in sds


@dataclass(frozen=True)
class Mode:
    """An expansion of the likelihood, and the scalars that go with it."""

    latent: Latent
    expansion: Quadratic
    scalars: np.ndarray
    converged: bool = True

    @property
    def theta(self) -> np.ndarray:
        return self.expansion.theta

    @cached_property
    def factor(self) -> Factor:
        return self.conditional(self.scalars).factor

    def conditional(self, scalars: np.ndarray) -> Conditional:
        precision, gain = self.latent.precision(scalars), self.expansion.gain(scalars)
        factor = self._arrow.factor(precision, gain)
        whitened = factor.whiten(gain * self.expansion.gradient - precision * self.theta)
        return Conditional(factor, factor.colour(whitened), float(whitened @ whitened))

    def marginal(self, scalars: np.ndarray) -> tuple[float, np.ndarray]:
        """The log posterior of the scalars, with θ integrated out of the expansion; its gradient.

        The curvature is held where it was measured, as in MacKay's (1992) evidence framework.
        """
        progress("Setting scales")
        latent = self.latent
        factor, step, _ = self.conditional(scalars)
        value, _, by_own, _ = self.expansion.at(self.theta + step, scalars[: latent.own])
        prior, _, gradient = latent.given(self.theta + step, scalars)
        priors, by_prior = latent.of_scalars(scalars[None])
        # Each coordinate's precision is shared between the prior and the rows.
        undetermined = factor.variances() * latent.precision(scalars)
        gradient += by_prior[0] + undetermined @ latent.members @ latent.picks
        gradient[: latent.own] += by_own
        if self.expansion.learns_noise:
            gradient[0] += latent.size - undetermined.sum()
        return float(value + prior + priors.sum() - factor.log_determinant), gradient

    def scalar_curvature(self) -> np.ndarray:
        """Of `marginal`, kept positive so that it can stand for a precision."""
        if not len(self.scalars):
            return np.zeros((0, 0))
        here = self.marginal(self.scalars)[1]
        turned = self.scalars + 1e-3 * np.eye(len(here))
        bend = np.array([here - self.marginal(point)[1] for point in turned]) / 1e-3
        values, vectors = np.linalg.eigh((bend + bend.T) / 2)
        return (vectors * values.clip(0.25)) @ vectors.T

    @cached_property
    def _arrow(self) -> Arrow:
        return Arrow.of(self.expansion.curvature, self.latent.lead, self.latent.outputs)


def find_mode(latent: Latent, one_pass: OnePass, rough: bool = False) -> Mode:
    """The mode. A `rough` one, to start a sampler from, takes fewer passes."""
    try:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            return _newton(latent, one_pass, rough)
    except np.linalg.LinAlgError:
        if latent.flat.any():
            raise ImproperError(SEPARATED) from None
        raise DataError(
            "The columns are too nearly collinear for so wide a prior. Centre and scale them, or "
            "use a narrower prior."
        ) from None


def _newton(latent: Latent, one_pass: OnePass, rough: bool) -> Mode:
    scalars = np.array([scalar.start for scalar in latent.scalars])
    mode = Mode(latent, one_pass(np.zeros(latent.size), scalars[: latent.own]), scalars)
    flat = np.flatnonzero(latent.flat)
    first = as_dense(mode.expansion.curvature[flat][:, flat])
    _refuse_collinear(first)
    tolerance = 1e-2 if rough and not len(flat) else 1e-10
    settled, radius, last_turn, drifting = not len(scalars), 2.0, 0 * scalars, 0
    for _ in range(MOST_PASSES):
        progress("Finding the mode")
        scalars = mode.scalars
        _, step, decrement = mode.conditional(scalars)
        # Where nothing bounds θ, the steps gain less and less, but do not get shorter.
        moving = step[flat] @ first @ step[flat] > 1e-4 and not mode.expansion.learns_noise
        drifting = drifting + 1 if moving and decrement < 1e-7 else 0
        if drifting > 3:
            raise ImproperError(SEPARATED)
        if settled and decrement < tolerance and not (moving and decrement < 1e-7):
            return mode
        near = mode.expansion.misfit + 1 if mode.expansion.learns_noise else 10 + latent.size
        if not settled and decrement < near:
            scalars = _best_scalars(mode, radius)
            turn = scalars - mode.scalars
            settled = np.abs(turn).max() < (0.05 if rough else 1e-4) and decrement < 1
            if turn @ last_turn < 0:
                radius = min(radius, max(np.abs(turn).max(), 1e-5)) / 2
            elif np.abs(turn).max() > 0.99 * radius:
                radius = min(1.5 * radius, 2.0)
            last_turn, step = turn, mode.conditional(scalars).step
        mode = _stepped(mode, one_pass, step, scalars)
    return Mode(latent, mode.expansion, mode.scalars, converged=False)


def _best_scalars(mode: Mode, radius: float) -> np.ndarray:
    def loss(scalars: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = mode.marginal(scalars)
        return mode.expansion.value - value, -gradient

    bounds = np.column_stack([mode.scalars - radius, mode.scalars + radius])
    options = {"maxfun": 25, "ftol": 1e-11, "gtol": 1e-5}
    return minimize(loss, mode.scalars, jac=True, bounds=bounds, options=options).x


def _stepped(mode: Mode, one_pass: OnePass, step: np.ndarray, scalars: np.ndarray) -> Mode:
    """At the new scalars, the first of step, step/2, … that does not lower the density."""
    latent, own = mode.latent, scalars[: mode.latent.own]

    def density(expansion: Quadratic) -> float:
        return float(expansion.value + latent.given(expansion.theta, scalars)[0])

    here, measured = mode.expansion.moved(mode.theta, own), (own == mode.expansion.scalars).all()
    for halvings in range(40):
        there = one_pass(mode.theta + step / 2**halvings, own)
        slack = 1e-11 * (1 + abs(here.value))
        if not measured and not density(there) >= density(here) - slack:
            here, measured = one_pass(mode.theta, own), True
        if density(there) >= density(here) - slack:
            return Mode(latent, there, scalars)
    return Mode(latent, here, scalars)


def _refuse_collinear(curvature: np.ndarray) -> None:
    if not len(curvature):
        return
    sd = np.sqrt(curvature.diagonal())
    if not sd.all() or np.linalg.eigvalsh(curvature / np.outer(sd, sd))[0] < 1e-13:
        raise ImproperError(COLLINEAR)
