"""Newton's method for the mode of θ, with the hyperparameters set by the evidence.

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
from credibly.inference.glm.quadratic import Quadratic
from credibly.model.linear import ImproperError
from credibly.model.matrices import as_dense
from credibly.runtime import progress

# Given θ and the auxiliary parameters, the sum of every chunk's `Rows.expand` there.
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
    """The Gaussian that an expansion gives θ, at given hyperparameters."""

    factor: Factor
    step: np.ndarray  # from the point of the expansion to the mean
    decrement: float  # that step's squared length, in sds


@dataclass(frozen=True)
class Mode:
    """An expansion of the likelihood, and the hyperparameters that go with it."""

    latent: Latent
    expansion: Quadratic
    hyper: np.ndarray
    converged: bool = True

    @property
    def theta(self) -> np.ndarray:
        return self.expansion.theta

    @cached_property
    def factor(self) -> Factor:
        return self.conditional(self.hyper).factor

    def conditional(self, hyper: np.ndarray) -> Conditional:
        precision, ratio = self.latent.precision(hyper), self.expansion.precision_ratio(hyper)
        factor = self._arrow.factor(precision, ratio)
        whitened = factor.whiten(ratio * self.expansion.gradient - precision * self.theta)
        return Conditional(factor, factor.colour(whitened), float(whitened @ whitened))

    def marginal(self, hyper: np.ndarray) -> tuple[float, np.ndarray]:
        """The log posterior of `hyper`, with θ integrated out of the expansion; its gradient.

        The information is held where it was measured, as in MacKay's (1992) evidence framework.
        """
        progress("Setting scales")
        latent = self.latent
        factor, step, _ = self.conditional(hyper)
        value, _, by_auxiliary, _ = self.expansion.at(self.theta + step, hyper[: latent.auxiliary])
        prior, _, gradient = latent.log_prior(self.theta + step, hyper)
        priors, by_prior = latent.log_hyperprior(hyper[None])
        # Each coordinate's precision is shared between the prior and the rows.
        undetermined = factor.variances() * latent.precision(hyper)
        gradient += by_prior[0] + undetermined @ latent.members @ latent.picks
        gradient[: latent.auxiliary] += by_auxiliary
        if self.expansion.learns_noise:
            gradient[0] += latent.size - undetermined.sum()
        return float(value + prior + priors.sum() - factor.log_determinant), gradient

    def hyper_precision(self) -> np.ndarray:
        """Minus the Hessian of `marginal`, kept positive."""
        if not len(self.hyper):
            return np.zeros((0, 0))
        here = self.marginal(self.hyper)[1]
        nudged = self.hyper + 1e-3 * np.eye(len(here))
        hessian = np.array([here - self.marginal(point)[1] for point in nudged]) / 1e-3
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        return (vectors * values.clip(0.25)) @ vectors.T

    @cached_property
    def _arrow(self) -> Arrow:
        return Arrow.of(self.expansion.information, self.latent.lead, self.latent.outputs)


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
    hyper = latent.start
    mode = Mode(latent, one_pass(np.zeros(latent.size), hyper[: latent.auxiliary]), hyper)
    flat = np.flatnonzero(latent.flat)
    first = as_dense(mode.expansion.information[flat][:, flat])
    _refuse_collinear(first)
    tolerance = 1e-2 if rough and not len(flat) else 1e-10
    settled, radius, last_change, drifting = not len(hyper), 2.0, 0 * hyper, 0
    for _ in range(MOST_PASSES):
        progress("Finding the mode")
        hyper = mode.hyper
        _, step, decrement = mode.conditional(hyper)
        # Where nothing bounds θ, the steps gain less and less, but do not get shorter.
        moving = step[flat] @ first @ step[flat] > 1e-4 and not mode.expansion.learns_noise
        drifting = drifting + 1 if moving and decrement < 1e-7 else 0
        if drifting > 3:
            raise ImproperError(SEPARATED)
        if settled and decrement < tolerance and not (moving and decrement < 1e-7):
            return mode
        near = mode.expansion.half_squares + 1 if mode.expansion.learns_noise else 10 + latent.size
        if not settled and decrement < near:
            hyper = _best_hyper(mode, radius)
            change = hyper - mode.hyper
            settled = np.abs(change).max() < (0.05 if rough else 1e-4) and decrement < 1
            if change @ last_change < 0:
                radius = min(radius, max(np.abs(change).max(), 1e-5)) / 2
            elif np.abs(change).max() > 0.99 * radius:
                radius = min(1.5 * radius, 2.0)
            last_change, step = change, mode.conditional(hyper).step
        mode = _stepped(mode, one_pass, step, hyper)
    return Mode(latent, mode.expansion, mode.hyper, converged=False)


def _best_hyper(mode: Mode, radius: float) -> np.ndarray:
    def loss(hyper: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = mode.marginal(hyper)
        return mode.expansion.value - value, -gradient

    bounds = np.column_stack([mode.hyper - radius, mode.hyper + radius])
    options = {"maxfun": 25, "ftol": 1e-11, "gtol": 1e-5}
    return minimize(loss, mode.hyper, jac=True, bounds=bounds, options=options).x


def _stepped(mode: Mode, one_pass: OnePass, step: np.ndarray, hyper: np.ndarray) -> Mode:
    """At the new `hyper`, the first of step, step/2, … that does not lower the density."""
    latent, auxiliary = mode.latent, hyper[: mode.latent.auxiliary]

    def density(expansion: Quadratic) -> float:
        return float(expansion.value + latent.log_prior(expansion.theta, hyper)[0])

    here = mode.expansion.moved(mode.theta, auxiliary)
    measured = (auxiliary == mode.expansion.auxiliary).all()
    for halvings in range(40):
        there = one_pass(mode.theta + step / 2**halvings, auxiliary)
        slack = 1e-11 * (1 + abs(here.value))
        if not measured and not density(there) >= density(here) - slack:
            here, measured = one_pass(mode.theta, auxiliary), True
        if density(there) >= density(here) - slack:
            return Mode(latent, there, hyper)
    return Mode(latent, here, hyper)


def _refuse_collinear(information: np.ndarray) -> None:
    if not len(information):
        return
    sd = np.sqrt(information.diagonal())
    if not sd.all() or np.linalg.eigvalsh(information / np.outer(sd, sd))[0] < 1e-13:
        raise ImproperError(COLLINEAR)
