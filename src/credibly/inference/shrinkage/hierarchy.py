"""The prior of a shrinkage model, and the state of its chains."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from credibly.inference.glm.problem import Problem
from credibly.inference.kernel import State

# No weight's prior variance exceeds the rows' by more than this, so that float64 can factor their
# sum. In effect σ stays above about 3e-6 of the largest standardised weight.
MOST_SIGNAL = 1e11
FLAT = 1e4  # a flat intercept's sd, as a multiple of a wide one


@dataclass
class Shrunk(State):
    coef: np.ndarray
    local: np.ndarray  # (σ·τ·λ)² of each shrunk coefficient
    hyper: np.ndarray  # as in `inference.glm`: the auxiliary ones, log(σ·τ), each other term's
    log_likelihood: np.ndarray  # where it is not Gaussian
    gradient: np.ndarray  # of that, by the `Surrogate`'s rows


class Hierarchy:
    """The coefficients are those with a fixed prior, those of other terms that learn a scale, and
    the shrunk ones. For softmax each class has shrunk ones of its own; all else is in contrasts."""

    def __init__(self, problem: Problem) -> None:
        model, coordinates, outputs = problem.model, problem.coordinates, problem.likelihood.outputs
        prior, local = model.fixed.prior, model.fixed.prior.local
        assert local is not None
        assert prior.scale is not None
        self.latent, self.auxiliary = problem.latent, problem.latent.auxiliary
        self.learns_noise, self.known_noise = model.learns_noise, model.known_noise
        self.global_scale, self.slab = prior.scale.scale, local.slab
        places = {p.term.key: np.arange(p.span.start, p.span.stop) for p in coordinates.placements}
        chosen, fixed = local.shrunk[prior.root > 0], places[model.fixed.key]
        plain, sds = [], []
        for term in (term for term in model.terms if term.prior.scale is None):
            plain += places[term.key].tolist()
            sd = min(math.inf if term.prior.flat else term.prior.sd, FLAT * local.wide)
            sds += [sd] * len(places[term.key])
        plain, sds = plain + fixed[~chosen].tolist(), sds + [local.wide] * int((~chosen).sum())
        self.fixed_variances, self.scaled_terms = np.repeat(np.square(sds), outputs), []
        for term in problem.scaled_terms[1:]:
            start = len(plain) * outputs
            plain += places[term.key].tolist()
            self.scaled_terms.append(slice(start, len(plain) * outputs))
        self.count = int(chosen.sum()) * model.family.outputs
        self.size = len(plain) * outputs + self.count
        self.shrunk = slice(self.size - self.count, self.size)
        eye = sparse.eye_array(coordinates.columns, format="csc")
        parts = [
            sparse.kron(eye[:, np.array(plain, dtype=int)], np.eye(outputs)),
            sparse.kron(eye[:, fixed[chosen]], model.family.contrasts.T),
        ]
        self._to_theta = sparse.hstack(parts, format="csr")
        self._from_theta = self._to_theta.T.tocsr()
        self._same = outputs == 1 and plain == list(range(len(plain)))
        self._slab_precision = (local.slab or math.inf) ** -2 + problem.weight / MOST_SIGNAL

    def theta(self, coef: np.ndarray) -> np.ndarray:
        """The θ of `inference.glm`, for rows of coefficients."""
        return coef if self._same else (self._to_theta @ coef.T).T

    def by_coef(self, d_theta: np.ndarray) -> np.ndarray:
        """The transpose of `theta`: it takes gradients back, and θ to the least coefficients."""
        return d_theta if self._same else (self._from_theta @ d_theta.T).T

    def slab_precision(self, hyper: np.ndarray) -> np.ndarray | float:
        """1/(σ·c)², for the slab c."""
        if self.learns_noise:
            return self._slab_precision * np.exp(-2 * hyper[:, :1])
        return self._slab_precision / self.known_noise**2

    def tau_squared(self, hyper: np.ndarray) -> np.ndarray:
        """(chains, 1) values of (σ·τ)²."""
        return np.exp(2 * hyper[:, self.auxiliary, None])

    def slabbed(self, local: np.ndarray, hyper: np.ndarray) -> np.ndarray:
        """The prior variances of shrunk coefficients with these local scales."""
        return local / (1 + local * self.slab_precision(hyper))

    def variances(self, state: Shrunk) -> np.ndarray:
        """Of all coefficients."""
        variances = np.empty(state.coef.shape)
        variances[:, : len(self.fixed_variances)] = self.fixed_variances
        for index, span in enumerate(self.scaled_terms, self.auxiliary + 1):
            variances[:, span] = np.exp(2 * state.hyper[:, index, None])
        variances[:, self.shrunk] = self.slabbed(state.local, state.hyper)
        return variances


def normal_terms(coef: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """log N(coef | 0, variances), up to a constant."""
    return -0.5 * (coef * coef / variances + np.log(variances))
