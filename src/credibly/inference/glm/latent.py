"""The prior as inference sees it: blocks of θ that are N(0, sd²) or flat, and scalars."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

NUDGES = np.array([[0.0], [1e-5], [-1e-5]])


class Block(NamedTuple):
    span: slice
    log_sd: float = 0.0  # infinite if flat
    scalar: int | None = None  # which scalar is added to `log_sd`


class Scalar(NamedTuple):
    """`log_density` is that of this scalar, less log σ if it is `relative`."""

    log_density: Callable[[np.ndarray], np.ndarray]
    start: float
    relative: bool = False


@dataclass(frozen=True)
class Latent:
    blocks: tuple[Block, ...]  # in order, none empty
    scalars: tuple[Scalar, ...]
    own: int  # how many of the scalars belong to the likelihood
    outputs: int
    lead: int  # the size of the first block, if it is of groups and so has diagonal curvature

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
        """(blocks, scalars): which scalar sets each block's sd."""
        chosen = np.array([-1 if block.scalar is None else block.scalar for block in self.blocks])
        return (chosen[:, None] == np.arange(len(self.scalars))).astype(float)

    @cached_property
    def flat(self) -> np.ndarray:
        return self.members @ np.isinf(self._log_sds) > 0

    def precision(self, scalars: np.ndarray) -> np.ndarray:
        """Of each coordinate of θ."""
        return np.exp(-2 * (self._log_sds + scalars @ self.picks.T)) @ self.members.T

    def given(self, theta: np.ndarray, scalars: np.ndarray) -> tuple[Any, ...]:
        """log p(θ | scalars), and its gradients by both; at one point or a batch."""
        by_theta = -self.precision(scalars) * theta
        squares = (by_theta * theta) @ self.members
        value = self._constant + 0.5 * squares.sum(axis=-1) - scalars @ self._counts
        return value, by_theta, -(squares @ self.picks) - self._counts

    def of_scalars(self, scalars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log prior of each of the (points, scalars), and the gradient of their sum."""
        own = scalars @ self._relation
        values = np.empty((3, *scalars.shape))
        for index, scalar in enumerate(self.scalars):
            values[:, :, index] = scalar.log_density(own[:, index] + NUDGES)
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
        relation = np.eye(len(self.scalars))
        relation[:1] -= [scalar.relative for scalar in self.scalars]
        return relation
