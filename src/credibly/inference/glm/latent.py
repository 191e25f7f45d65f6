"""The prior as inference sees it: blocks of θ that are N(0, sd²) or flat, and hyperparameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

NUDGES = np.array([[0.0], [1e-5], [-1e-5]])

# The log likelihood at each of (points, size) θ and the auxiliary parameters.
Values = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Block(NamedTuple):
    span: slice
    log_sd: float = 0.0  # infinite if flat
    hyperparameter: int | None = None  # which hyperparameter is added to `log_sd`


class Hyperparameter(NamedTuple):
    """`log_density` is that of this hyperparameter, less log σ if it is `relative`."""

    log_density: Callable[[np.ndarray], np.ndarray]
    start: float
    relative: bool = False


@dataclass(frozen=True)
class Latent:
    blocks: tuple[Block, ...]  # in order, none empty
    hyperparameters: tuple[Hyperparameter, ...]
    auxiliary: int  # how many of the hyperparameters belong to the family
    outputs: int
    lead: int  # the size of the first block, if it is of groups and so has diagonal information

    @property
    def size(self) -> int:
        return self.blocks[-1].span.stop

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
        chosen = np.array([-1 if index is None else index for _, _, index in self.blocks])
        return (chosen[:, None] == np.arange(len(self.hyperparameters))).astype(float)

    @cached_property
    def flat(self) -> np.ndarray:
        return self.members @ np.isinf(self._log_sds) > 0

    @property
    def start(self) -> np.ndarray:
        return np.array([hyperparameter.start for hyperparameter in self.hyperparameters])

    def started_at(self, auxiliary: np.ndarray) -> "Latent":
        starts = zip(self.hyperparameters, [*auxiliary, *self.start[self.auxiliary :]], strict=True)
        return replace(self, hyperparameters=tuple(h._replace(start=at) for h, at in starts))

    def log_joint(self, log_likelihood: Values, points: np.ndarray) -> np.ndarray:
        """The log density of the rows and each of the points, with every constant."""
        theta, hyper = points[:, : self.size], points[:, self.size :]
        prior = self.log_prior(theta, hyper)[0] + self.log_hyperprior(hyper)[0].sum(axis=1)
        return prior + log_likelihood(theta, hyper[:, : self.auxiliary])

    def precision(self, hyper: np.ndarray) -> np.ndarray:
        """Of each coordinate of θ."""
        return np.exp(-2 * (self._log_sds + hyper @ self.picks.T)) @ self.members.T

    def log_prior(self, theta: np.ndarray, hyper: np.ndarray) -> tuple[Any, ...]:
        """log p(θ | hyper), and its gradients by both; at one point or a batch."""
        by_theta = -self.precision(hyper) * theta
        squares = (by_theta * theta) @ self.members
        value = self._constant + 0.5 * squares.sum(axis=-1) - hyper @ self._counts
        return value, by_theta, -(squares @ self.picks) - self._counts

    def log_hyperprior(self, hyper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log prior of each of the (points, hyperparameters), and the gradient of their sum."""
        own = hyper @ self._relation
        values = np.empty((3, *hyper.shape))
        for index, hyperparameter in enumerate(self.hyperparameters):
            values[:, :, index] = hyperparameter.log_density(own[:, index] + NUDGES)
        return values[0], (values[1] - values[2]) @ self._relation.T / 2e-5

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

    @cached_property
    def _relation(self) -> np.ndarray:
        relation = np.eye(len(self.hyperparameters))
        relation[:1] -= [hyperparameter.relative for hyperparameter in self.hyperparameters]
        return relation
