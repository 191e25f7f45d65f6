"""What every kind of posterior provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from credibly.posterior.blocks import Blocks
from credibly.posterior.classes import ClassMixture
from credibly.tables.encoded import Encoded


@dataclass(frozen=True)
class Draws:
    """Named posterior draws, each (chain, draw, …), with the labels of their further axes."""

    variables: dict[str, np.ndarray]
    dims: dict[str, tuple[str, ...]] = field(default_factory=dict)
    coords: dict[str, Any] = field(default_factory=dict)


class Posterior(ABC):
    """Subclasses are frozen `@stored` dataclasses."""

    @property
    @abstractmethod
    def width(self) -> int:
        """About how many numbers `mixture` works with for each row."""

    @abstractmethod
    def mixture(self, rows: Encoded) -> Any:
        """The `Mixture`, or for classes the `ClassMixture`, of a block of rows."""

    @abstractmethod
    def summary(self, level: float) -> pd.DataFrame:
        """`mean`, `sd`, `lower` and `upper`; `r_hat`, `ess_bulk` and `ess_tail` where sampled."""

    @abstractmethod
    def draws(self) -> Draws:
        """The draws that go to ArviZ."""

    @abstractmethod
    def prior(self, size: int, rng: np.random.Generator) -> "Posterior":
        """`size` draws from the prior, as a posterior of no data. Refuses an improper prior."""

    def of_draws(self) -> "Posterior":
        """This posterior, such that `mixture` has one component for each of `draws`, in order."""
        return self

    def mean(self, rows: Encoded, n_jobs: int | None) -> np.ndarray:
        """The predictive mean of any number of rows, for kinds that have a shorter way to it."""
        return Blocks(rows, self.mixture, self.width, n_jobs).map(lambda block, _: block.mean())

    def sample(
        self, rows: Encoded, size: int, noise: bool, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        """(size, rows) draws that are joint across rows.

        For classes they are class indices, or without `noise` (size, rows, classes) probabilities.
        """

        def part(block: Any, own: np.random.Generator, picks: np.ndarray) -> np.ndarray:
            if noise:
                return block.sample(own, picks)
            if isinstance(block, ClassMixture):
                return block.picked(picks)
            return block.expected().sample(own, picks)

        return Blocks(rows, self.mixture, self.width, n_jobs).draw(part, size, rng, joint=True)
