"""Newton's method for the mode of θ, with the hyperparameters set by the evidence.

The rows are seen only through `one_pass`, so they may be in memory, in files or on a cluster.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
from scipy import sparse

from credibly.errors import DataError
from credibly.inference.glm.arrow import Arrow, ArrowFactor
from credibly.inference.glm.latent import NUDGE, Latent, Precision
from credibly.inference.glm.quadratic import Quadratic
from credibly.inference.glm.rows import Rows
from credibly.matrices import as_dense
from credibly.model.linear import ImproperError
from credibly.runtime import progress

# Given θ and the auxiliary parameters, the sum of every chunk's `Rows.expand` there.
OnePass = Callable[[np.ndarray, np.ndarray], Quadratic]

MOST_PASSES, MOST_ROUNDS = 300, 20
PATH_NUDGE = 1e-3  # longer, since a band's log determinant has fewer good digits
SPARSE_COST = 3  # dense cells, that take as long as one of a sparse matrix
AVERAGED = 48  # draws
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
    """The Gaussians that an expansion gives θ, at each of some values of the hyperparameters."""

    precision: Precision  # the prior's
    factor: ArrowFactor
    whitened: np.ndarray  # the step from the point of the expansion to the mean, in sds

    @property
    def step(self) -> np.ndarray:
        return self.factor.colour(self.whitened)


@dataclass(frozen=True)
class Mode:
    """An expansion of the likelihood, and the hyperparameters that go with it."""

    latent: Latent
    expansion: Quadratic
    hyper: np.ndarray
    converged: bool = True

    @classmethod
    def at(cls, latent: Latent, one_pass: OnePass, theta: np.ndarray, hyper: np.ndarray) -> "Mode":
        return cls(latent, one_pass(theta, hyper[: latent.auxiliary]), hyper)

    @property
    def theta(self) -> np.ndarray:
        return self.expansion.theta

    @cached_property
    def factor(self) -> ArrowFactor:
        return self.conditional(self.hyper[None]).factor

    def conditional(self, hyper: np.ndarray) -> Conditional:
        """At (points, hyperparameters)."""
        precision = self.latent.precision(hyper)
        factor, auxiliary = self._factor(precision, hyper), hyper[:, : self.latent.auxiliary]
        gradient = factor.ratio[:, None] * self.expansion.gradient_at(auxiliary)
        if self.theta.any():
            gradient -= precision.times(self.theta[None])
        return Conditional(precision, factor, factor.whiten(gradient))

    def newton_step(self, hyper: np.ndarray) -> tuple[np.ndarray, float]:
        """To the mean of θ, given `hyper`; and its squared length in sds."""
        given = self.conditional(hyper[None])
        if np.isnan(given.factor.log_determinant[0]):
            raise np.linalg.LinAlgError("The precision is not positive definite.")
        return given.step[0], float(np.sum(given.whitened**2))

    @cached_property
    def slopes(self) -> np.ndarray:
        """(auxiliary, size): how the mean of θ moves with the auxiliary parameters."""
        if (coupling := self.expansion.coupling) is None:
            return np.zeros((self.latent.auxiliary, self.latent.size))
        return self.factor.colour(self.factor.whiten(self.factor.ratio * coupling[:, :-1]))

    def marginal(self, hyper: np.ndarray) -> tuple[float, np.ndarray]:
        """The log posterior of `hyper`, with θ integrated out of the expansion; its gradient.

        The information is held where it was measured, as in MacKay's (1992) evidence framework. By
        Fisher's identity, the gradient is that of the log joint density, averaged over θ.
        """
        progress("Setting scales")
        latent, given = self.latent, self.conditional(hyper[None])
        theta, count = self.theta + given.step[0], len(hyper)
        value, _, d_auxiliary, _ = self.expansion.at(theta, hyper[: latent.auxiliary])
        nudge = PATH_NUDGE if latent.has_paths else NUDGE
        nudged = hyper + nudge * np.vstack([np.eye(count), -np.eye(count)])
        around = latent.precision(nudged)
        expected = around.log_constant - 0.5 * around.times(theta[None]) @ theta
        priors, (gradient,) = latent.log_hyperprior_gradient(hyper[None])
        if latent.has_paths:  # whose covariance costs far more than to factor a band again
            expected -= self._factor(around, nudged).log_determinant
        else:
            expected -= 0.5 * _prior_shares(latent, around, given.factor).sum(axis=1)
            if power := self.expansion.power:
                shares = _prior_shares(latent, given.precision, given.factor).sum()
                gradient[0] -= power / 2 * (latent.size - shares)
        gradient += (expected[:count] - expected[count:]) / (2 * nudge)
        gradient[: latent.auxiliary] += d_auxiliary
        value += latent.log_prior(theta[None], hyper[None])[0] + priors[0]
        return float(value - given.factor.log_determinant[0]), gradient

    def degrees_of_freedom(self, span: slice) -> float:
        """Of a block with one scale: how many coordinates the rows determine, and not the prior."""
        precision = self.latent.precision(self.hyper[None]).diagonal[0, span.start]
        return span.stop - span.start - precision * self.factor.covariance(span, 1).item()

    def hyper_precision(self) -> np.ndarray:
        """Minus the Hessian of `marginal`, kept positive."""
        if not len(self.hyper):
            return np.zeros((0, 0))
        here = self.marginal(self.hyper)[1]
        nudged = self.hyper + 1e-3 * np.eye(len(here))
        hessian = np.array([here - self.marginal(point)[1] for point in nudged]) / 1e-3
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        return (vectors * values.clip(0.25)) @ vectors.T

    @property
    def factoring_work(self) -> float:
        """That of the latent, but for a border that is sparse."""
        border, latent = self._arrow.border, self.latent
        is_sparse = sparse.issparse(border) and latent.band_order is None
        return latent.factoring_work(SPARSE_COST * border.nnz / latent.lead if is_sparse else None)

    def _factor(self, precision: Precision, hyper: np.ndarray) -> ArrowFactor:
        ratio = self.expansion.precision_ratio(hyper) * np.ones(len(hyper))
        return self._arrow.factor(precision, ratio)

    @cached_property
    def _arrow(self) -> Arrow:
        return Arrow.of(self.expansion.information, self.latent)


def _prior_shares(latent: Latent, precision: Precision, factor: ArrowFactor) -> np.ndarray:
    """(points, blocks): the trace of the prior's precision times the covariance of `factor`."""
    matrices = {span.start: matrix for span, matrix in precision.blocks}
    shares = np.empty((len(precision.diagonal), len(latent.blocks)))
    for index, (span, *_) in enumerate(latent.blocks):
        matrix = matrices.get(span.start, precision.diagonal[:, span.start, None, None])
        shares[:, index] = (matrix * factor.covariance(span, matrix.shape[1])).sum(axis=(1, 2))
    return shares


def averaged(latent: Latent, rows: Rows, points: np.ndarray) -> Mode:
    """In place of the mode: the average expansion over some of the (draws, dimension) `points`."""
    few = points[np.linspace(0, len(points) - 1, min(len(points), AVERAGED)).astype(int)]
    theta, hyper = latent.split(few)
    expansion = rows.expand(theta, hyper[:, : latent.auxiliary])
    return Mode(latent, expansion, points[:, latent.size :].mean(axis=0))


def starting_mode(latent: Latent, rows: Rows) -> Mode:
    """Where to start a sampler."""
    if rows.likelihood.has_funnels:
        return find_restricted_mode(latent, rows)
    return find_mode(latent, rows.expand, rough=True)


def find_restricted_mode(latent: Latent, rows: Rows) -> Mode:
    """In place of the mode, if the noise has a predictor.

    If the mean can pass through all the rows of one level, the density peaks
    where their noise is 0, in a funnel that holds hardly any mass. So the likelihood is averaged
    over the doubt about the mean, as REML does, until that doubt settles.
    """
    assert rows.members is not None
    z = np.random.default_rng(0).standard_normal((AVERAGED // 6, latent.size))
    mode = Mode.at(latent, rows.expand, latent.first_theta, latent.start)
    for _ in range(MOST_ROUNDS):
        doubt = np.nan_to_num(mode.factor.colour(np.vstack([z, -z]))) * rows.members[0]
        earlier, mode = mode, find_mode(latent, rows.expand_over(doubt), rough=True, start=mode)
        if abs(mode.factor.log_determinant[0] - earlier.factor.log_determinant[0]) < 1:
            break
    return mode


def find_mode(
    latent: Latent, one_pass: OnePass, rough: bool = False, start: Mode | None = None
) -> Mode:
    """The mode. A `rough` one, to start a sampler from, takes fewer passes."""
    try:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            return _newton(latent, one_pass, rough, start)
    except np.linalg.LinAlgError:
        if latent.flat.any():
            raise ImproperError(SEPARATED) from None
        raise DataError(
            "The columns are too nearly collinear for so wide a prior. Centre and scale them, or "
            "use a narrower prior."
        ) from None


def _newton(latent: Latent, one_pass: OnePass, rough: bool, start: Mode | None) -> Mode:
    theta, hyper = (start.theta, start.hyper) if start else (latent.first_theta, latent.start)
    mode = Mode.at(latent, one_pass, theta, hyper)
    flat = np.flatnonzero(latent.flat)
    first = as_dense(mode.expansion.information[flat][:, flat])
    refuse_collinear(first)
    tolerance = 1e-2 if rough and not len(flat) else 1e-10
    settled, radius, last_change, drifting = not len(hyper), 2.0, 0 * hyper, 0
    for _ in range(MOST_PASSES):
        progress("Finding the mode")
        hyper = mode.hyper
        step, decrement = mode.newton_step(hyper)
        # Where nothing bounds θ, the steps gain less and less, but do not get shorter.
        moving = step[flat] @ first @ step[flat] > 1e-4 and not mode.expansion.power
        drifting = drifting + 1 if moving and decrement < 1e-7 else 0
        if drifting > 3:
            raise ImproperError(SEPARATED)
        if settled and decrement < tolerance and not (moving and decrement < 1e-7):
            return mode
        near = mode.expansion.half_squares + 1 if mode.expansion.power else 10 + latent.size
        if not settled and decrement < near:
            hyper = _best_hyper(mode, radius)
            change = hyper - mode.hyper
            settled = np.abs(change).max() < (0.05 if rough else 1e-4) and decrement < 1
            if change @ last_change < 0:
                radius = min(radius, max(np.abs(change).max(), 1e-5)) / 2
            elif (np.abs(change) > 0.99 * _radii(mode, radius)).any():  # and so still on its way
                radius, settled = min(1.5 * radius, 2.0), settled and not rough
            last_change, step = change, mode.newton_step(hyper)[0]
        mode = stepped(mode, one_pass, step, hyper)
    return Mode(latent, mode.expansion, mode.hyper, converged=False)


def _radii(mode: Mode, radius: float) -> np.ndarray:
    radii = np.full(len(mode.hyper), radius)
    if mode.expansion.coupling is not None:  # it holds only nearby
        radii[: mode.latent.auxiliary] /= 4
    return radii


def _best_hyper(mode: Mode, radius: float) -> np.ndarray:
    def loss(hyper: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = mode.marginal(hyper)
        return mode.expansion.value - value, -gradient

    radii = _radii(mode, radius)
    bounds = np.column_stack([mode.hyper - radii, mode.hyper + radii])
    options = {"maxfun": 25, "ftol": 1e-11, "gtol": 1e-5}
    return scipy.optimize.minimize(loss, mode.hyper, jac=True, bounds=bounds, options=options).x


def stepped(mode: Mode, one_pass: OnePass, step: np.ndarray, hyper: np.ndarray) -> Mode:
    """At the new `hyper`, the first of step, step/2, … that does not lower the density."""
    latent, auxiliary = mode.latent, hyper[: mode.latent.auxiliary]

    def density(expansion: Quadratic) -> float:
        return float(expansion.value + latent.log_prior(expansion.theta[None], hyper[None])[0])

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


def refuse_collinear(information: np.ndarray) -> None:
    if not len(information):
        return
    sd = np.sqrt(information.diagonal())
    if not sd.all() or np.linalg.eigvalsh(information / np.outer(sd, sd))[0] < 1e-13:
        raise ImproperError(COLLINEAR)
