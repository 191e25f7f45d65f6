"""The prior of a shrinkage model, and the state of its chains."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import sparse

from credibly.inference.glm.problem import Problem
from credibly.model.linear.shrunk import ShrunkWeights

# No weight's prior variance exceeds the rows' by more than this, so that float64 can factor their
# sum. In effect σ stays above about 3e-6 of the largest standardised weight.
MOST_SIGNAL = 1e11
FLAT = 1e4  # a flat intercept's sd, as a multiple of a wide one


@dataclass
class State:
    """Each part has a row for each chain."""

    coef: np.ndarray
    local: np.ndarray  # (σ·τ·λ)² of each shrunk coefficient
    scalars: np.ndarray  # as in `Problem`: the likelihood's, log(σ·τ), each grouping's log sd
    value: np.ndarray  # the log likelihood, where it is not Gaussian
    pull: np.ndarray  # and its gradient by the `Surrogate`'s rows

    def copy(self) -> "State":
        return State(*(getattr(self, field.name).copy() for field in fields(self)))

    def take(self, other: "State", chains: np.ndarray) -> None:
        for field in fields(self):
            getattr(self, field.name)[chains] = getattr(other, field.name)[chains]


class Hierarchy:
    """The coefficients are those with a fixed prior, the group effects, then the shrunk ones.

    For softmax, each class has shrunk weights and scales of its own. All else is in contrasts.
    """

    def __init__(self, problem: Problem) -> None:
        weights, intercept = problem.priors.weights, problem.priors.intercept
        assert isinstance(weights, ShrunkWeights)
        coordinates, likelihood = problem.coordinates, problem.likelihood
        self.weights, self.latent, outputs = weights, problem.latent, likelihood.outputs
        self.own, self.learns_noise = likelihood.scalar_count, likelihood.learns_noise
        self.known_noise = problem.priors.noise if isinstance(problem.priors.noise, float) else 1.0
        chosen, first = weights.shrunk[weights.per_unit > 0], coordinates.first_weight
        sds = [weights.wide] * int((~chosen).sum())
        plain = (first + np.flatnonzero(~chosen)).tolist()
        if intercept:
            sds, plain = [min(intercept.scale, FLAT * weights.wide), *sds], [first - 1, *plain]
        self.fixed_variances = np.repeat(np.square(sds), outputs)
        self.groups = []
        for span in coordinates.group_spans:
            start = len(plain) * outputs
            plain += range(span.start, span.stop)
            self.groups.append(slice(start, len(plain) * outputs))
        self.count = int(chosen.sum()) * len(likelihood.contrasts)
        self.size = len(plain) * outputs + self.count
        self.shrunk = slice(self.size - self.count, self.size)
        eye, shrunk = sparse.eye_array(coordinates.columns, format="csc"), np.flatnonzero(chosen)
        parts = [
            sparse.kron(eye[:, np.array(plain, dtype=int)], np.eye(outputs)),
            sparse.kron(eye[:, first + shrunk], likelihood.contrasts.T),
        ]
        self._to_theta = sparse.hstack(parts, format="csr")
        self._from_theta = self._to_theta.T.tocsr()
        self._same = outputs == 1 and plain == list(range(len(plain)))
        self._slab_precision = (weights.slab or math.inf) ** -2 + problem.weight / MOST_SIGNAL

    def theta(self, coef: np.ndarray) -> np.ndarray:
        """The θ of `inference.glm`, for rows of coefficients."""
        return coef if self._same else (self._to_theta @ coef.T).T

    def by_coef(self, by_theta: np.ndarray) -> np.ndarray:
        """The transpose of `theta`: it takes gradients back, and θ to the least coefficients."""
        return by_theta if self._same else (self._from_theta @ by_theta.T).T

    def slab_precision(self, scalars: np.ndarray) -> Any:
        """1/(σ·c)², for the slab c."""
        if self.learns_noise:
            return self._slab_precision * np.exp(-2 * scalars[:, :1])
        return self._slab_precision / self.known_noise**2

    def tau_squared(self, scalars: np.ndarray) -> np.ndarray:
        """(chains, 1) values of (σ·τ)²."""
        return np.exp(2 * scalars[:, self.own, None])

    def slabbed(self, local: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        """The prior variances of shrunk coefficients with these local scales."""
        return local / (1 + local * self.slab_precision(scalars))

    def variances(self, state: State) -> np.ndarray:
        """Of all coefficients."""
        variances = np.empty(state.coef.shape)
        variances[:, : len(self.fixed_variances)] = self.fixed_variances
        for index, span in enumerate(self.groups, self.own + 1):
            variances[:, span] = np.exp(2 * state.scalars[:, index, None])
        variances[:, self.shrunk] = self.slabbed(state.local, state.scalars)
        return variances

    def of_scalars(self, scalars: np.ndarray, only: int | None = None) -> Any:
        """Their log prior; or the terms that hold the scalar `only`."""
        total = 0.0
        for index, (log_density, _, relative) in enumerate(self.latent.scalars):
            if only in (None, index) or (only == 0 and relative):
                total += log_density(
                    scalars[:, index] - scalars[:, 0] if relative else scalars[:, index]
                )
        return total


def normal_terms(coef: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """log N(coef | 0, variances), up to a constant."""
    return -0.5 * (coef * coef / variances + np.log(variances))
