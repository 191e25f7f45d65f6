"""Varying intercepts: one for each level of a grouping column, from a common Gaussian."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from credibly.errors import DataError
from credibly.model.families import Family
from credibly.model.parameters import LOG
from credibly.model.priors import HalfCauchy, HalfNormal
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.gaussian import LOGIT_SCALE
from credibly.model.terms.base import Matrix, Term, TermDraws
from credibly.model.unknown_cells import normal_scores
from credibly.storage.state import stored
from credibly.tables.columns import CategoryColumn
from credibly.tables.encoded import Encoded


@stored("term/varying")
@dataclass(frozen=True)
class Varying(Term):
    """Each level's intercept is N(0, (σ·s)²), with s ~ `scale`."""

    name: str
    levels: tuple[str, ...]
    grouping: int  # its place among the table's grouping columns
    scale: HalfNormal | HalfCauchy

    kind, scale_axis, one_column_a_row = "group", "grouping", True

    @classmethod
    def of(cls, column: CategoryColumn, grouping: int, family: Family) -> "Varying":
        if not column.levels:
            raise DataError(f"The grouping column {column.name!r} is empty. Leave it out.")
        # Under a log link a new group's mean is proportional to E exp(s²/2), which a tail any
        # heavier than that of N⁺(0, 1) would make infinite.
        light = HalfNormal(1.0 if family.link is LOG else LOGIT_SCALE)
        return cls(
            column.name, column.levels, grouping, HalfCauchy(1.0) if family.has_noise else light
        )

    @cached_property
    def prior(self) -> CoefficientPrior:  # type: ignore[override]
        ones = np.ones(len(self.levels))
        return CoefficientPrior(0 * ones, ones, relative=True, scale=self.scale)

    @cached_property
    def labels(self) -> list[str]:
        return [f"{self.name}[{level}]" for level in self.levels]

    def matrix(self, rows: Encoded) -> Matrix:
        """A row whose level is new or missing has no entry."""
        codes = rows.groups[self.grouping]
        starts, known = np.append(0, np.cumsum(codes >= 0)), codes[codes >= 0]
        return sparse.csr_array((np.ones(len(known)), known, starts), (len(rows), len(self.levels)))

    def add_unknowns(self, eta: np.ndarray, rows: Encoded, draws: TermDraws) -> None:
        """A new level's intercept is drawn from the population."""
        new, seed = rows.groups[self.grouping] < 0, draws.scores.joint_seed
        if not new.any():
            return
        if seed is None:
            z = normal_scores(eta.shape[1:], (1, self.grouping))
        else:
            codes, which = np.unique(rows.new_groups[self.grouping][new], return_inverse=True)
            each = (np.random.default_rng([seed, self.grouping, code]) for code in codes)
            z = np.array([rng.normal(size=eta.shape[1:]) for rng in each])[which]
        eta[new] += z * draws.scale

    def describe(self, has_noise: bool) -> list[str]:
        return [
            f"intercepts of {self.name} ~ Normal(0, sd {'σ·' * has_noise}s), with s ~ "
            f"{type(self.scale).__name__}({self.scale.scale:g})"
        ]
