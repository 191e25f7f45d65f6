"""The prior as inference sees it: blocks of θ that are Gaussian or flat, and hyperparameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from credibly.model.priors.coefficients import LearntCovariance
from credibly.model.priors.markov import MarkovPrior
from credibly.model.terms.base import Straightening

NUDGE = 1e-5  # of a hyperparameter, for central differences
BATCH_CELLS = 2**20

# The log likelihood at each of (points, size) θ and the auxiliary parameters.
Values = Callable[[np.ndarray, np.ndarray], np.ndarray]


class PriorBlock(NamedTuple):
    span: slice
    log_sd: float = 0.0  # infinite if flat
    hyperparameter: int | None = None  # which hyperparameter is added to `log_sd`
    # In place of an sd, the prior of the covariance of each group's coefficients, and the place
    # of its first hyperparameter.
    covariance: tuple[LearntCovariance, int] | None = None


class Precision(NamedTuple):
    """That of θ under the prior, at each of some points."""

    diagonal: np.ndarray  # (points, size); 0 where the next two have it
    blocks: list[tuple[slice, np.ndarray]]  # (points, width, width), for each run in the span
    patterned: list[tuple[slice, np.ndarray, sparse.csr_array]]  # as a `MarkovPrior` gives them
    log_constant: np.ndarray  # the prior's log density at θ = 0

    def times(self, theta: np.ndarray) -> np.ndarray:
        product = self.diagonal * theta
        for span, matrix in self.blocks:
            runs = theta[:, span].reshape(len(theta), -1, matrix.shape[1])
            product[:, span] = (runs @ matrix).reshape(len(product), -1)
        for span, values, pattern in self.patterned:
            values = np.broadcast_to(values, (len(product), values.shape[1]))
            path = np.broadcast_to(theta, product.shape)[:, span]
            step = 1 + BATCH_CELLS // pattern.nnz
            for batch in (slice(start, start + step) for start in range(0, len(product), step)):
                cells = values[batch].take(pattern.data, 1) * path[batch].take(pattern.indices, 1)
                product[batch, span] = np.add.reduceat(cells, pattern.indptr[:-1], axis=1)
        return product


class Hyperparameter(NamedTuple):
    """`log_density` is that of this hyperparameter, less log σ if it is `relative`."""

    log_density: Callable[[np.ndarray], np.ndarray]
    start: float
    relative: bool = False
    is_log_sd: bool = False  # of some of θ


@dataclass(frozen=True)
class Latent:
    blocks: tuple[PriorBlock, ...]  # in order, none empty
    hyperparameters: tuple[Hyperparameter, ...]
    auxiliary: int  # how many of the hyperparameters belong to the family
    outputs: int
    lead: int  # the size of the head of θ whose precision is block diagonal, or banded
    lead_width: int  # the size of each group's part of that, or each time's
    first_theta: np.ndarray  # where the search for the mode begins
    band_order: np.ndarray | None  # of the lead's coordinates, if that is banded
    straightening: Straightening

    @property
    def size(self) -> int:
        return self.blocks[-1].span.stop

    def factoring_work(self, border: float | None = None) -> float:
        """About how many multiplications the factor of one point takes, with so many cells in each
        row of its `border`; by default, all."""
        rest = self.size - self.lead
        return self.lead * (min(border or rest, rest) + 10 * self.lead_width) ** 2 + rest**3

    @cached_property
    def members(self) -> np.ndarray:
        """(size, blocks): which block each coordinate is in."""
        members = np.zeros((self.size, len(self.blocks)))
        for index, block in enumerate(self.blocks):
            members[block.span, index] = 1
        return members

    @cached_property
    def picks(self) -> np.ndarray:
        """(blocks, hyperparameters): which hyperparameter sets each block's sd."""
        chosen = np.array([block.hyperparameter for block in self.blocks])
        return (chosen[:, None] == np.arange(len(self.hyperparameters))).astype(float)

    @cached_property
    def flat(self) -> np.ndarray:
        return self.members @ np.isinf(self._log_sds) > 0

    @property
    def start(self) -> np.ndarray:
        return np.array([hyperparameter.start for hyperparameter in self.hyperparameters])

    def split(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Views of θ and of the hyperparameters."""
        return points[..., : self.size], points[..., self.size :]

    def started_at(self, auxiliary: np.ndarray) -> "Latent":
        starts = zip(self.hyperparameters, [*auxiliary, *self.start[self.auxiliary :]], strict=True)
        return replace(self, hyperparameters=tuple(h._replace(start=at) for h, at in starts))

    def log_joint(self, log_likelihood: Values, points: np.ndarray) -> np.ndarray:
        """The log density of the rows and each of the points, with every constant."""
        theta, hyper = self.split(points)
        prior = self.log_prior(theta, hyper) + self.log_hyperprior(hyper)
        return prior + log_likelihood(theta, hyper[:, : self.auxiliary])

    @property
    def only_scales(self) -> bool:
        """Whether the prior's precision is diagonal."""
        return not any(block.covariance for block in self.blocks)

    @cached_property
    def has_paths(self) -> bool:
        """Whether some block is a Markov process."""
        return any(b.covariance and isinstance(b.covariance[0], MarkovPrior) for b in self.blocks)

    def precision(self, hyper: np.ndarray) -> Precision:
        """At (points, hyperparameters)."""
        blocks, patterned, log_constant = [], [], self._constant - hyper @ self._counts
        for span, (prior, first) in ((b.span, b.covariance) for b in self.blocks if b.covariance):
            values, half_log = prior.precision(hyper[:, first : first + prior.size])
            if isinstance(prior, MarkovPrior):
                patterned.append((span, values, prior.pattern(self.outputs)))
                log_constant = log_constant + half_log * self.outputs
            else:
                values = np.kron(values, np.eye(self.outputs)) if self.outputs > 1 else values
                blocks.append((span, values))
                log_constant = log_constant + half_log * (span.stop - span.start) / prior.width
        return Precision(self._diagonal(hyper), blocks, patterned, log_constant)

    @cached_property
    def leading_patterns(self) -> dict[int, sparse.coo_array]:
        """By its start, for each block of the lead that is not diagonal: the cells of its
        precision, which hold their places among one point's values."""
        precision = self.precision(self.start[None])
        patterns = {span.start: pattern.tocoo() for span, _, pattern in precision.patterned}
        for span, (matrix,) in precision.blocks:
            width, size = len(matrix), span.stop - span.start
            run, a, b = np.indices((size // width, width, width)).reshape(3, -1)
            rows, columns = run * width + a, run * width + b
            patterns[span.start] = sparse.coo_array((a * width + b, (rows, columns)))
        return {start: pattern for start, pattern in patterns.items() if start < self.lead}

    def log_prior(self, theta: np.ndarray, hyper: np.ndarray) -> np.ndarray:
        """log p(θ | hyper), at each of a batch of points."""
        precision = self.precision(hyper)
        return precision.log_constant - 0.5 * np.vecdot(precision.times(theta), theta)

    def log_prior_gradient(self, theta: np.ndarray, hyper: np.ndarray) -> tuple[np.ndarray, ...]:
        """`log_prior`, and its gradients by both, where there are `only_scales`."""
        d_theta = -self._diagonal(hyper) * theta
        squares = (d_theta * theta) @ self.members
        value = self._constant + 0.5 * squares.sum(axis=-1) - hyper @ self._counts
        return value, d_theta, -(squares @ self.picks) - self._counts

    def log_hyperprior(self, hyper: np.ndarray, only: int | None = None) -> np.ndarray:
        """At (points, hyperparameters); or the terms of it that hold the hyperparameter `only`."""
        total = np.zeros(len(hyper))
        for index, (log_density, _, relative, _) in enumerate(self.hyperparameters):
            if only in (None, index) or (only == 0 and relative):
                total += log_density(hyper[:, index] - hyper[:, 0] if relative else hyper[:, index])
        return total

    def log_hyperprior_gradient(self, hyper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`log_hyperprior`, and its gradient."""
        values, gradient = np.zeros(len(hyper)), np.zeros(hyper.shape)
        for index, (log_density, _, relative, _) in enumerate(self.hyperparameters):
            at = hyper[:, index] - hyper[:, 0] if relative else hyper[:, index]
            value, above, below = log_density(at + np.array([[0], [NUDGE], [-NUDGE]]))
            values += value
            gradient[:, index] = (above - below) / (2 * NUDGE)
            if relative:
                gradient[:, 0] -= gradient[:, index]
        return values, gradient

    def block_precisions(self, hyper: np.ndarray) -> np.ndarray:
        """(points, blocks): that of each coordinate of a block with one sd."""
        return np.exp(-2 * (self._log_sds + hyper @ self.picks.T))

    def _diagonal(self, hyper: np.ndarray) -> np.ndarray:
        return self.block_precisions(hyper) @ self._plain_members

    @cached_property
    def _plain_members(self) -> np.ndarray:
        return (self.members * [not block.covariance for block in self.blocks]).T

    @cached_property
    def _log_sds(self) -> np.ndarray:
        return np.array([block.log_sd for block in self.blocks])

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.members.sum(axis=0) @ self.picks

    @cached_property
    def _constant(self) -> float:
        each = np.where(np.isinf(self._log_sds), 0, self._log_sds + 0.5 * math.log(2 * math.pi))
        return -float(self.members.sum(axis=0) @ each)
