"""What every kind of posterior provides, and what it says that it can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from credibly.model.base import Model
from credibly.model.families import Family, Numeric
from credibly.model.families.base import Params
from credibly.model.families.classes import Classes
from credibly.posterior.blocks import Blocks, tails
from credibly.posterior.classes import ClassMixture
from credibly.posterior.correction import Correction
from credibly.posterior.mixtures import DrawMixture, Mixture
from credibly.tables.columns import is_used
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding


@dataclass(frozen=True)
class Draws:
    """Named posterior draws, each (chain, draw, …), with the labels of their further axes."""

    variables: dict[str, np.ndarray]
    dims: dict[str, tuple[str, ...]]
    coords: dict[str, Any]
    log_priors: dict[str, np.ndarray] | None = None  # by the part of the model

    def add(self, name: str, values: np.ndarray, axes: dict[str, Any]) -> None:
        """A variable, with the labels along each of its further `axes`."""
        self.variables[name], self.dims[name] = values, tuple(axes)
        self.coords.update(axes)


class Posterior(ABC):
    """Subclasses are frozen `@stored` dataclasses."""

    # Whether its summary is of coefficients, on the scale of the link, with priors of their own.
    has_coefficients: ClassVar[bool] = False
    # How a training row is scored without it: "exact" by `left_out`, "psis" by reweighting the
    # draws, or None if only fitting again will do.
    leave_one_out: ClassVar[str | None] = "psis"
    # Whether the user left the family to be chosen, and so may bring a target that it rules out.
    guessed: ClassVar[bool] = False
    # Whether it predicts in steps, as trees do. It then has no slope at a point, and no prior.
    is_stepwise: ClassVar[bool] = False

    model: Model

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    @abstractmethod
    def width(self) -> int:
        """About how many numbers `predictive` works with for each row."""

    @abstractmethod
    def predictive(self, rows: Encoded) -> Any:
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

    @property
    def noiseless(self) -> bool:
        """Whether the noise is known to be 0, so that rows have no density."""
        return False

    def with_family(self, family: Family) -> "Posterior":
        """One that differs only in what it takes the mean to be."""
        return replace(self, model=replace(self.model, family=family))  # type: ignore[type-var]

    def of_draws(self) -> "Posterior":
        """This posterior, such that `predictive` has a component for each of `draws`, in order."""
        return self

    def for_scenarios(self) -> "Sampled":
        """As draws, under which rows can be compared with changed copies of themselves."""
        raise NotImplementedError

    def with_few_draws(self, count: int) -> "Posterior":
        """About so many, which give each row's mean about as all of them do."""
        return self.for_scenarios().with_few_draws(count)

    def thinned_to(self, count: int) -> "Posterior":
        """With about so many draws, in the same chains, if it is made of more."""
        return self

    def exact_difference(
        self, before: Encoded, after: Encoded, weights: np.ndarray
    ) -> Mixture | None:
        """The posterior of Σ weight·(after − before) in the expected target, if in closed form."""
        return None

    def reference_levels(self) -> dict[str, tuple[str, ...]]:
        """The levels of the columns that a formula takes as categories, each reference first."""
        return {}

    def products(self) -> list[frozenset[str]]:
        """The table columns behind each of the terms that sum to eta, if it has such terms."""
        return []

    def smoothed(self) -> list[str]:
        """The table columns whose effect is a curve that the rows shape."""
        return []

    def drifting(self) -> set[str]:
        """The times along which a level drifts. That is rough, so it has no slope."""
        return set()

    def ordering(self) -> set[str]:
        """The times that do no more than put errors in order, and so have no effect."""
        return set()

    def groupings(self) -> list[str]:
        """The names that `group_effects` takes."""
        return []

    def grouping_columns(self) -> set[str]:
        """The table columns that each make a grouping alone, as a date does its weekdays."""
        return set()

    def group_effects(self, name: str, level: float) -> pd.DataFrame:
        raise NotImplementedError

    def coefficient_rows(self) -> np.ndarray:
        """The places of those rows of its summary that are fixed effects on eta."""
        return np.arange(0)

    def against_commonest(self, encoding: Encoding) -> "Posterior":
        """With a summary that a reader can take in."""
        return self

    def by_design(self, table: pd.DataFrame, correction: Correction, level: float) -> pd.DataFrame:
        """Its `summary`, with what the correction knows of the design and of the model's faults."""
        return table

    def columns(self, encoding: Encoding) -> pd.DataFrame:
        """The `source`, `role`, training `sd` and `importance` of each column with an effect."""
        raise NotImplementedError

    def traces(self) -> dict[str, np.ndarray]:
        """(chain, draw) values of each row of `summary`."""
        raise NotImplementedError

    def left_out(self, rows: Encoded, y: np.ndarray, taken: np.ndarray) -> Any:
        """The `LeftOut` predictive of each training row, without the weight `taken` of it."""
        raise NotImplementedError

    def mean(self, rows: Encoded, n_jobs: int | None) -> np.ndarray:
        """The predictive mean of any number of rows, for kinds that have a shorter way to it."""
        return Blocks(rows, self.predictive, self.width, n_jobs).map(lambda block, _: block.mean())

    def sample(
        self, rows: Encoded, size: int, noise: bool, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        """(size, rows) draws that are joint across rows.

        For classes they are class indices, or without `noise` (size, rows, classes) probabilities.
        """

        def part(block: Any, rng: np.random.Generator, picks: np.ndarray) -> np.ndarray:
            if noise:
                return block.sample(rng, picks)
            if isinstance(block, ClassMixture):
                return block.picked(picks)
            return block.expected().sample(rng, picks)

        return Blocks(rows, self.predictive, self.width, n_jobs).draw(part, size, rng, joint=True)


class Sampled(Posterior):
    """A posterior that is held as equally weighted draws."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of draws in all."""

    @property
    @abstractmethod
    def work(self) -> float:
        """What one row costs under one draw, where one of a network's hidden units costs 1."""

    @abstractmethod
    def some_draws(self, chosen: np.ndarray, joint_seed: int | None) -> "Sampled":
        """With a seed, each unknown cell has draws of its own: see `with_independent_draws`."""

    def for_scenarios(self) -> "Sampled":
        return self

    def with_few_draws(self, count: int) -> "Sampled":
        return self.some_draws(evenly_in_chains(1, self.size, count)[0], None)

    def expected(self, rows: Encoded) -> np.ndarray:
        """(rows, outcomes, draws): the expected target, or each class's probability."""
        return self.predictive(rows).by_draw()

    def expected_at_once(self, rows: Encoded, shares: np.ndarray) -> np.ndarray | None:
        """(outcomes, draws): the average of `expected`, if there is a way round the rows."""
        return None

    def interacting(self, encoding: Encoding) -> list[set[str]]:
        """Sets of table columns, such that the expected target is a sum with a part for each."""
        return [{column.name for column in encoding.columns if is_used(column)}]

    def completed(self, rows: Encoded, rng: np.random.Generator) -> Encoded:
        """With a draw of each missing cell, if the model draws those from the row's others."""
        return rows

    def in_other_groups(self, rng: np.random.Generator) -> list["Sampled"]:
        """Posteriors that, averaged, speak of groups in general and not of those that were seen."""
        return []


def evenly_in_chains(chains: int, size: int, count: int) -> np.ndarray:
    """(chains, draws): the places of about `count` of `size` draws, one chain after another."""
    length = size // chains
    kept = np.linspace(0, length - 1, min(length, -(-count // chains))).astype(int)
    return length * np.arange(chains)[:, None] + kept


def mixture_of(family: Family, p: Params) -> Any:
    """A family's equal mixture over draws, which lie along each parameter's last axis."""
    if isinstance(family, Classes):
        return ClassMixture(family.log_probabilities(p))
    assert isinstance(family, Numeric)
    return DrawMixture(family, {k: v[:, 0] if np.ndim(v) == 3 else v for k, v in p.items()})


def described(draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """The mean, sd and interval of each of the (chain, draw, parameter) draws. A single draw is a
    mode, which says nothing of the uncertainty."""
    mean, sd = draws.mean((0, 1)), draws.std((0, 1))
    lower, upper = np.quantile(draws, tails(level), axis=(0, 1))
    if draws.shape[:2] == (1, 1):
        sd, lower, upper = np.full((3, *mean.shape), np.nan)
    return {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
