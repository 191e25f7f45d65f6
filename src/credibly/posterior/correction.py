"""What a fit keeps of its residuals, so that its effects stay right where the model is wrong.

This is the one-step correction (Yiu, Fong, Holmes & Rousseau 2023, arXiv 2306.06059). The residuals
are regressed on the working columns. With the rows' summed quasi-score U and information H, the
step is δ = H⁻¹U, which takes out the prior's pull and a wrong family's. Its variance is the
sandwich H⁻¹MH⁻¹ (White 1980; Liang & Zeger 1986), which takes the place of the model's own, H⁻¹.
All are sums over rows, so they add up over batches and updates.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credibly.posterior.working import WorkingColumns
from credibly.storage.state import stored
from credibly.words import listed

ALIASED = 1e-11  # an eigenvalue of the columns' correlations, below which the rows say nothing
FEWEST_SPARE_ROWS = 4
CONCERNED = 0.2  # the share of a figure's variance that must come from columns with a dependence
FEWEST_DF = 2.0


class Inverse(NamedTuple):
    """A generalised inverse of the information, which does not depend on the columns' units."""

    matrix: np.ndarray
    rank: int
    scale: np.ndarray  # that makes the information a correlation matrix; 0 for a column of zeros
    null: np.ndarray  # (columns, k): the directions of that matrix which no row shows

    @classmethod
    def of(cls, information: np.ndarray) -> "Inverse":
        diagonal = information.diagonal()
        scale = np.divide(1, np.sqrt(diagonal.clip(0)), out=0 * diagonal, where=diagonal > 0)
        values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
        shown = values > ALIASED
        root = scale[:, None] * vectors[:, shown] / np.sqrt(values[shown])
        return cls(root @ root.T, int(shown.sum()), scale, vectors[:, ~shown])

    def aliased_share(self, gradient: np.ndarray) -> np.ndarray:
        """Of each of (k, columns) combinations of the coefficients: how much no row speaks of."""
        scaled = gradient * self.scale
        return ((scaled @ self.null) ** 2).sum(axis=1) / (scaled**2).sum(axis=1).clip(1e-300)


@stored("meat")
@dataclass(frozen=True, eq=False)
class Meat:
    """The variance of the summed score, where some units are independent. Arrays have an entry for
    each coefficient of the working regression."""

    matrix: np.ndarray
    inverse_df: np.ndarray  # Satterthwaite's
    applies: np.ndarray  # to which coefficients these units make a difference
    kind: str = "rows"  # or "declared" clusters, "groups" that were found, or stretches of "time"
    column: str | None = None  # of the table, that tells the units
    is_hint: bool = False  # whether chance could well explain it, but for the user's own groups

    @property
    def sentence(self) -> str:
        if self.kind == "declared":
            return f"The intervals are cluster-robust, by {self.column!r}."
        where = f"{'within each' if self.kind == 'groups' else 'along'} {self.column!r}"
        where = where if self.column else "from one row to the next"
        return f"The intervals of the effects allow for errors that are alike {where}."


class Variances(NamedTuple):
    """Of k combinations of the working coefficients."""

    robust: np.ndarray
    inverse_df: np.ndarray
    meats: list[Meat]


@stored("sandwich")
@dataclass(frozen=True)
class Sandwich:
    score: np.ndarray
    information: np.ndarray
    meats: tuple[Meat, ...]  # that of independent rows, or of declared clusters, comes first
    rows: float
    needs_spare_rows: bool  # whether the noise can be learnt only from residuals
    between: np.ndarray | None = None  # the covariance of the steps over imputations

    @cached_property
    def inverse(self) -> Inverse:
        return Inverse.of(self.information)

    @cached_property
    def step(self) -> np.ndarray:
        return self.inverse.matrix @ self.score

    @property
    def is_usable(self) -> bool:
        if self.needs_spare_rows:
            return self.rows >= self.inverse.rank + FEWEST_SPARE_ROWS
        return self.rows > self.inverse.rank or not self.inverse.null[self.inverse.scale > 0].any()

    @cached_property
    def modelled(self) -> np.ndarray:
        """The covariance of the step, were the model right."""
        return self.inverse.matrix + (0 if self.between is None else self.between)

    @cached_property
    def robust(self) -> list[np.ndarray]:
        """The same under each of the `meats`."""
        bread, between = self.inverse.matrix, 0 if self.between is None else self.between
        return [bread @ meat.matrix @ bread + between for meat in self.meats]

    def root(self, meat: Meat) -> np.ndarray:
        """R, such that R·Rᵀ is the step's covariance under that meat. It is symmetric but for the
        columns' units, so the same normal scores give like draws under each meat."""
        if meat not in self._roots:
            scale = self.inverse.scale.clip(1e-150)
            values, vectors = np.linalg.eigh(
                self.robust[self.meats.index(meat)] / scale / scale[:, None]
            )
            self._roots[meat] = scale[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T
        return self._roots[meat]

    @cached_property
    def _roots(self) -> dict[Meat, np.ndarray]:
        return {}

    def variances(self, gradient: np.ndarray) -> Variances:
        """Of (k, columns) combinations. Of the dependences that concern one, the widest counts."""
        shares = gradient**2 * self.modelled.diagonal()
        shares /= shares.sum(axis=1, keepdims=True).clip(1e-300)
        each = np.array([np.vecdot(gradient @ covariance, gradient) for covariance in self.robust])
        concerned = np.array([shares @ meat.applies > CONCERNED for meat in self.meats])
        concerned[0] = self.meats[0].kind == "declared"
        chosen = np.where(concerned, each, -1).argmax(axis=0)
        meats = [self.meats[index] for index in chosen.tolist()]
        inverse_df = np.vecdot(shares, np.array([meat.inverse_df for meat in meats]))
        return Variances(np.choose(chosen, each), inverse_df.clip(0, 1 / FEWEST_DF), meats)

    def carried(self, carry: np.ndarray, moved: np.ndarray, precision: float) -> "Sandwich":
        """For an update: after the coefficients `moved`, the noise precision was multiplied by
        `precision`, and the columns by `carry`."""
        links = carry.T == 1  # a column that is carried as it was

        def meat(old: Meat) -> Meat:
            inverse_df, applies = (links * old.inverse_df).max(axis=1), links @ old.applies
            matrix = precision**2 * carry.T @ old.matrix @ carry
            return replace(old, matrix=matrix, inverse_df=inverse_df, applies=applies)

        score = precision * (self.score - self.information @ moved) @ carry
        information = precision * carry.T @ self.information @ carry
        return replace(
            self, score=score, information=information, meats=tuple(map(meat, self.meats))
        )


@stored("correction")
@dataclass(frozen=True)
class Correction:
    columns: WorkingColumns
    sandwich: Sandwich
    draws: int  # of `Posterior.with_few_draws`, whose means the residuals are from
    # Whether the model's mean moves only as the working regression's does. If not, its own doubt
    # about the rest is kept.
    spans_model: bool
    is_design_based: bool  # whether the user gave clusters or survey weights
    # For a flexible model: by a column's name, the sandwich of the rows of each of its levels.
    segments: dict[str, tuple[Sandwich | None, ...]] = field(default_factory=dict)
    clusters: np.ndarray | None = None  # digests of the declared ones, to tell one in an update

    @property
    def notes(self) -> list[str]:
        meats = self.sandwich.meats
        return list(dict.fromkeys(meat.sentence for meat in meats if meat.kind != "rows"))

    @property
    def on_curves(self) -> list[str]:
        if not (splines := self.columns.splines):
            return []
        return [f"The effects allow for a curve in {listed(splines.inputs, 4)}."]
