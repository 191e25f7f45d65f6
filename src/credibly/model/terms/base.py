"""What a term provides: its columns, and the prior of their coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.unknown_cells import ImputationScores
from credibly.tables.encoded import Encoded

Matrix = Any  # dense, or sparse by rows


class TermDraws(NamedTuple):
    """What a term is given to predict with."""

    coefficients: np.ndarray  # (columns, outputs, draws)
    scale: np.ndarray | None  # (draws,): σ·τ, if it is learnt
    scores: ImputationScores


class Term(ABC):
    """Adds (matrix − centre)·w to eta. Subclasses are frozen `@stored` dataclasses.

    The summary shows w under `labels`, and a learnt σ·τ as `KIND_scale[name]`.
    """

    name: str  # unique among a model's terms of its kind
    prior: CoefficientPrior

    kind: ClassVar[str]
    scale_axis: ClassVar[str] = "term"  # along which ArviZ gets the scales of terms of this kind
    # Whether a row has a value in one column at most. The coefficients' Fisher information is then
    # diagonal, and a fit's cost is linear in their number.
    one_column_a_row: ClassVar[bool] = False

    @property
    @abstractmethod
    def labels(self) -> Sequence[str]:
        """One for each column. An update finds the earlier columns again by them."""

    @abstractmethod
    def matrix(self, rows: Encoded) -> Matrix:
        """(rows, columns)."""

    @abstractmethod
    def describe(self, has_noise: bool) -> list[str]:
        """The prior in words, a line for each statement."""

    @property
    def key(self) -> str:
        """Under which a posterior keeps its draws."""
        return f"{self.kind}[{self.name}]" if self.name else self.kind

    @cached_property
    def centre(self) -> np.ndarray:
        return np.zeros(len(self.prior.mean))

    def add_unknowns(self, eta: np.ndarray, rows: Encoded, draws: TermDraws) -> None:  # noqa: B027
        """Widen the (rows, outputs, draws) eta of rows for which `matrix` had to guess."""

    def centred_product(self, matrix: Matrix, right: Any) -> np.ndarray:
        """(matrix − centre) @ right, without making a sparse matrix dense."""
        if not self.centre.any():
            return matrix @ right
        if sparse.issparse(matrix):
            return matrix @ right - self.centre @ right
        return (matrix - self.centre) @ right
