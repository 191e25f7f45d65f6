"""What a term provides: its columns, and the prior of their coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from credibly.errors import DataError
from credibly.matrices import Matrix
from credibly.model.formula.constructors import TermConstructor
from credibly.model.formula.frame import ModelFrame
from credibly.model.priors import HalfCauchy, HalfNormal
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.groups import GroupPriors
from credibly.model.terms.design import Design
from credibly.model.unknown_cells import ImputationScores
from credibly.tables.encoded import Encoded


class TermContext(NamedTuple):
    """What a term may learn from, beside its own columns."""

    scale: HalfNormal | HalfCauchy  # the default prior of a curve's scale
    groups: GroupPriors
    fixed: Design  # of its predictor
    outcome: Callable[[], np.ndarray]  # the target, as (rows, k) columns on eta's scale
    beside: Sequence[TermConstructor] = ()  # all those of its predictor


class Straightening:
    """Coordinates for a model's (points, hyperparameters), in which their posterior has no bent
    ridge. Samplers propose in them. These are the hyperparameters as they are."""

    def straight(self, hyper: np.ndarray) -> np.ndarray:
        return hyper

    def hyper(self, straight: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """And the log determinant of the Jacobian of `straight` there."""
        return straight, 0.0


class TermDraws(NamedTuple):
    """What a term is given to predict with."""

    coefficients: np.ndarray  # (columns, outputs, draws)
    scale: np.ndarray | None  # if it is learnt: (draws,) σ·τ, or the hyperparameters of a Σ
    scores: ImputationScores
    kept: dict[str, Any]  # by the term, from one block of rows for the next


@dataclass(frozen=True, kw_only=True)
class InPredictor:
    predictor: str = ""  # such as "noise", for a term that adds to that and not to eta

    def qualified(self, label: str) -> str:
        return f"{self.predictor}~{label}" if self.predictor else label


class Term(InPredictor, ABC):
    """Adds (matrix − centre)·w to eta. Subclasses are frozen `@stored` dataclasses.

    The summary shows `reported_scales`.
    """

    name: str  # unique among a model's terms of its kind
    prior: CoefficientPrior

    kind: ClassVar[str]
    is_linear: ClassVar[bool] = True  # whether `add_unknowns` leaves the mean as it is
    scale_axis: ClassVar[str] = "term"  # along which ArviZ gets the scales of terms of this kind

    @property
    def block_size(self) -> int:
        """If its columns come in runs, and a row has values in one run at most, their length. The
        Fisher information is then block diagonal, and a fit's cost is linear in the runs."""
        return 0

    def places_in_band(self, other: "Term") -> np.ndarray | None:
        """If its prior ties each run to the next, and the `other`'s runs can join that band of
        the precision: where each lies among its own."""
        return None

    @property
    @abstractmethod
    def labels(self) -> Sequence[str]:
        """One for each column. An update finds the earlier columns again by them."""

    @property
    @abstractmethod
    def sources(self) -> Sequence[frozenset[str]]:
        """Sets of the table columns behind it. It is a sum with a part for each set."""

    @property
    def curved(self) -> frozenset[str]:
        """The table columns whose effect it lets the rows shape."""
        return frozenset()

    @abstractmethod
    def matrix(self, rows: Encoded) -> Matrix:
        """(rows, columns)."""

    @abstractmethod
    def describe(self, has_noise: bool) -> list[str]:
        """The prior in words, a line for each statement."""

    @property
    def key(self) -> str:
        """Under which a posterior keeps its draws."""
        return self.qualified(f"{self.kind}[{self.name}]" if self.name else self.kind)

    @cached_property
    def centre(self) -> np.ndarray:
        return np.zeros(len(self.prior.mean))

    def extended(self, frame: ModelFrame, context: TermContext, growth: float) -> "Term":
        """For an update with the rows of `frame`, which have multiplied the size of eta by
        `growth`. It must keep its earlier columns, and may add others."""
        raise DataError(
            f"{self.name} is laid out by all the rows, so it can't be updated. Fit it again on all."
        )

    @property
    def extends(self) -> bool:
        return type(self).extended is not Term.extended

    def straightening(self, place: int, rows: float, power: float) -> Straightening | None:
        """If so many rows can hardly tell it from their noise. Its hyperparameters begin at the
        `place`, and the first of all, times the `power`, is about the log noise precision."""
        return None

    def known(self, rows: Encoded) -> dict[str, np.ndarray]:
        """What it tells the family of each row."""
        return {}

    def has_unknowns(self, rows: Encoded) -> bool:
        """Whether `add_unknowns` may widen rows that have no unknown cell."""
        return False

    def add_unknowns(self, eta: np.ndarray, rows: Encoded, draws: TermDraws) -> None:
        """Widen the (rows, outputs, draws) eta of rows for which `matrix` had to guess."""

    def reported(self, coefficients: np.ndarray) -> np.ndarray:
        """(…, columns) coefficients, as a reader gets them."""
        return coefficients

    def reported_scales(self, scale: np.ndarray, noise: np.ndarray | None) -> dict[str, np.ndarray]:
        """The rows that a summary makes of what `TermDraws.scale` holds. `noise` is the sd of any
        Gaussian noise that is added to the term."""
        return {f"{self.kind}_scale[{self.name}]": scale}

    def centred_product(self, matrix: Matrix, right: Matrix) -> np.ndarray:
        """(matrix − centre) @ right."""
        return matrix @ right


def levels_in_turn(coefficients: np.ndarray) -> np.ndarray:
    """(outputs, draws), for a row whose level is unknown: each draw takes the next level of the
    (levels, outputs, draws) coefficients, less their mean."""
    turns = np.arange(coefficients.shape[2])
    return (coefficients - coefficients.mean(axis=0))[turns % len(coefficients), :, turns].T
