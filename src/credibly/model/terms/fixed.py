"""The fixed effects: a coefficient for each column of the design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from credibly.model.formula.frame import ModelFrame
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.uniform import uniform_in_words
from credibly.model.terms.base import Matrix, Term, TermContext, TermDraws
from credibly.model.terms.design import Design
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded, MissingValue
from credibly.words import listed

MOST_DESCRIBED = 12
NEAR_ZERO = 30  # sds, within which a column's mean costs a product under two digits


@stored("term/fixed")
@dataclass(frozen=True)
class Fixed(Term):
    """Arrays have an entry for each column, and describe the training rows."""

    design: Design
    prior: CoefficientPrior
    mean: np.ndarray
    sd: np.ndarray
    unit: np.ndarray  # what standardising divides by; 0 for a column that has no effect to show
    centred: bool  # whether the columns are measured from their means
    correlation: np.ndarray | None = None  # if the columns are few: for missing cells

    kind, name = "coef", ""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.design.names

    @property
    def sources(self) -> list[frozenset[str]]:
        products = self.design.products
        return products.sources if products else list(dict.fromkeys(self.design.column_sources))

    @cached_property
    def centre(self) -> np.ndarray:
        return self.mean * self.centred

    def matrix(self, rows: Encoded) -> Matrix:
        return self.design.matrix(rows.values)

    def centred_product(self, matrix: Matrix, right: Matrix) -> np.ndarray:
        # Centring the product needs no dense copy of the matrix, but far from 0 it loses digits.
        if self._is_near_zero or sparse.issparse(matrix):
            return matrix @ right - self.centre @ right
        return (matrix - self.centre) @ right

    @cached_property
    def _is_near_zero(self) -> bool:
        return bool((np.abs(self.centre) <= NEAR_ZERO * self.sd).all())

    def extended(self, frame: ModelFrame, context: TermContext, growth: float) -> "Fixed":
        frame.refuse_new_levels(self.design.products.variables if self.design.products else ())
        return self

    def missing_values(self, rows: Encoded) -> tuple[list[MissingValue], list[MissingValue]]:
        """The rows' missing numbers, and their unknown levels."""
        # A formula's columns are not the encoded ones. Its model imputes what is unknown.
        unknowns = () if self.design.products else (*rows.unknowns, *rows.filled_in)
        numbers = [unknown for unknown in unknowns if not unknown.levels]
        return numbers, [unknown for unknown in unknowns if unknown.levels]

    def never_varied(self, unknown: MissingValue) -> bool:
        """Whether training saw one level only, so that just the prior speaks for another."""
        return not self.unit[unknown.columns].any()

    def level_moves(self, unknown: MissingValue) -> Matrix:
        """A sparse (k, p) F: for an unknown level, eta gains z·F·w with z ~ N(0, I)."""
        factor = sparse.csr_array(unknown.factor(self.sd).T)
        return factor @ sparse.eye_array(len(self.sd), format="csr")[unknown.columns]

    def number_moves(self, unknowns: Sequence[MissingValue]) -> list[Matrix]:
        """Such an F with a row for each missing number: of first differences, and with a basis
        another of second differences. They are taken one sd either side of the average row."""
        columns = [unknown.columns[0] for unknown in unknowns]
        steps = sparse.diags_array(self.sd, format="csr")[columns]
        if self.design.expansion is None:
            return [steps]
        width = len(self.sd) - len(self.design.expansion.names)
        steps, average = steps.toarray()[:, :width], self.mean[:width]
        below, at, above = (self.design.matrix(average + sign * steps) for sign in (-1, 0, 1))
        differences = (above - below) / 2, (above + below - 2 * at) / 2**0.5
        return [sparse.csr_array(difference) for difference in differences]

    def add_unknowns(self, eta: np.ndarray, rows: Encoded, draws: TermDraws) -> None:
        (numbers, levels), scores = self.missing_values(rows), draws.scores

        def effects_of(moves: Matrix) -> np.ndarray:
            by_column = draws.coefficients.reshape(len(self.sd), eta[0].size)
            return (moves @ by_column).reshape(-1, *eta.shape[1:])

        def without_mean(added: np.ndarray) -> np.ndarray:
            return added - added.mean(axis=-1, keepdims=True) * (scores.joint_seed is None)

        for unknown in levels:
            effects = effects_of(self.level_moves(unknown))
            if draws.scale is not None and self.never_varied(unknown):
                effects = np.eye(eta.shape[1])[..., None] * draws.scale
            if eta.shape[1] == 1:  # a sum of normals is one normal
                effects = np.linalg.norm(effects, axis=0, keepdims=True)
            for mask, z in scores.of_levels(unknown, len(effects)):
                eta[mask] += without_mean((z[:, None] * effects).sum(axis=0))
        for stream, moves in enumerate(self.number_moves(numbers) if numbers else ()):
            missing = np.column_stack([unknown.rows for unknown in numbers])
            z = scores.of_numbers(numbers, stream)
            if len(z) == 1:
                eta += np.tensordot(missing, without_mean(z[0][:, None] * effects_of(moves)), 1)
            else:
                eta += np.einsum("rgd,god->rod", z * missing[..., None], effects_of(moves))

    def reported_scales(self, scale: np.ndarray, noise: np.ndarray | None) -> dict[str, np.ndarray]:
        return {"global_scale": scale}

    def describe(self, has_noise: bool) -> list[str]:
        lines, left = [], self.design.shown.copy()
        if marginals := self.prior.marginals:
            left[marginals.columns] = False
            labels = [self.labels[j] for j in marginals.columns]
            lines = _lines(labels, marginals.words, has_others=bool(left.any()))
            if not left.any():
                return lines
        lines += self._common_prior("σ·" if has_noise and self.prior.relative else "", left)
        if self.design.net is not None:
            lines.append(
                "where interactions and powers count net of the simpler terms of their columns"
            )
        return lines

    def _common_prior(self, sigma: str, chosen: np.ndarray) -> list[str]:
        """In words, for the `chosen` columns: those that have none of their own."""
        prior, labels = self.prior, [self.labels[j] for j in np.flatnonzero(chosen)]
        if prior.marginals and prior.root.ndim == 2:  # triangular, with the default's sds
            prior = replace(prior, mean=0 * prior.mean, root=prior.root.diagonal())
        if prior.bounds is not None:
            return _lines(labels, [uniform_in_words(*ends) for ends in prior.bounds.T[chosen]])
        if prior.scale is None:
            sds = prior.root if prior.root.ndim == 1 else np.linalg.norm(prior.root, axis=1)
            pairs = zip(prior.mean[chosen], sds[chosen], strict=True)
            normals = [f"Normal(mean {mean:.4g}, sd {sigma}{sd:.4g})" for mean, sd in pairs]
            lines = _lines(labels, normals, bool(prior.marginals))
            if prior.root.ndim == 2:
                lines.append("weights are correlated as the covariance says")
            return lines
        tau = f"τ ~ {type(prior.scale).__name__}({prior.scale.scale:.3g})"
        if prior.local is None:
            other = "other " if prior.marginals else ""
            return [f"{other}standardised weights ~ Normal(0, sd {sigma}τ), with {tau}"]
        slab, wide = prior.local.slab, prior.local.wide
        sd = "τ·λ" if slab is None else f"c·τ·λ/√(c² + τ²λ²), c = {slab:.4g}"
        lines = [
            f"a horseshoe: standardised weights ~ Normal(0, sd {sigma}{sd}), with "
            f"λ ~ HalfCauchy(1) for each and {tau}"
        ]
        if spared := [
            self.labels[j] for j in np.flatnonzero(~prior.local.shrunk & (self.unit > 0))
        ]:
            lines.append(f"but for {listed(spared)} ~ Normal(0, sd {wide:.4g})")
        return lines


def _lines(labels: Sequence[str], priors: Sequence[str], has_others: bool = False) -> list[str]:
    if len(set(priors)) == 1 and len(priors) > 1 and not has_others:
        return [f"each weight ~ {priors[0]}"]
    lines = [f"{label} ~ {prior}" for label, prior in zip(labels, priors, strict=True)]
    if len(lines) > MOST_DESCRIBED:
        lines[MOST_DESCRIBED:] = [f"and so on, for {len(lines) - MOST_DESCRIBED:,} more"]
    return lines
