"""From a linear posterior and its rows to the cases that the checks are given."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from credibly.assess.cautions.case import Case, Effects
from credibly.assess.cautions.reference import Regression
from credibly.assess.cautions.sample import chosen_rows, sample_size
from credibly.assess.cautions.weights import are_counts, design_effect
from credibly.model.families.classes import Bernoulli
from credibly.model.matrices import as_dense
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.draws import LinearDraws
from credibly.tables.frames import Inputs
from credibly.tables.training import Training

MOST_COLUMNS, FEWEST_SPARE_ROWS = 600, 8
MOST_CLASSES = 4  # that are set against the commonest


@dataclass(frozen=True)
class Examined:
    posterior: LinearPosterior
    data: Training
    inputs: Inputs
    share: float  # of the table's rows that these are
    formula: str | None

    def obstacle(self) -> str | None:
        """Why nothing can be checked, if that is so."""
        if max(len(self.live), len(self.data.encoding.features)) > MOST_COLUMNS:
            return f"there are more than {MOST_COLUMNS} columns"
        rows = self._is_complete.sum()
        if self.data.weights is not None and self.has_counts:
            rows = self.data.weights[self._is_complete].sum()
        if self.live.any() and rows < self.live.sum() + FEWEST_SPARE_ROWS:
            return "there are too few rows for so many columns"
        return None

    @cached_property
    def has_counts(self) -> bool:
        return are_counts(self.data)

    @cached_property
    def live(self) -> np.ndarray:
        """Which of the fixed effects' columns are in the regression."""
        return (self.posterior.fixed.unit > 0) & (self.posterior.fixed.sd > 0)

    @cached_property
    def sources(self) -> list[frozenset[str]]:
        """The table's columns behind each of the regression's."""
        own = [these for these, live in zip(self._all_sources, self.live, strict=True) if live]
        return [frozenset()] * self._has_intercept + own

    def cases(self) -> Iterator[Case]:
        """One; or for a softmax, a logistic regression of each common class on the commonest."""
        if not self.live.any():
            return
        width = len(self.data.encoding.features) + len(self.live)
        size = sample_size(width, bool(self.posterior.model.others))
        complete = np.flatnonzero(self._is_complete)
        places, stands_for = chosen_rows(self.data, complete, size)
        sampled = self.share * min(len(places) / len(complete), 1)
        data, typical = self.data.take(places), self.posterior.typical()
        weights = np.ones(len(places)) if data.weights is None else data.weights
        copies = weights.clip(1) if self.has_counts else np.ones(len(places))
        weights = weights / (1 if self.has_counts else design_effect(weights))
        weights, contrasts = weights * stands_for / self.share, self._contrasts(data.y, weights)
        for contrast, is_about in contrasts:
            rows, effects = np.flatnonzero(is_about & (weights > 1e-20)), self._effects(contrast)
            if not effects.names or copies[rows].sum() < self.live.sum() + FEWEST_SPARE_ROWS / 2:
                continue
            some, at = data.take(rows), places[rows]
            regression = self._regression(typical, some, contrast)
            reference = regression.refitted(weights[rows], copies[rows])
            inputs, looks = self.inputs.take(at), len(contrasts)
            model = self.posterior.model
            yield Case(model, self.formula, reference, effects, some, inputs, at, sampled, looks)

    def standardised(self, coefficients: np.ndarray) -> np.ndarray:
        """From (…, [intercept, fixed effects])."""
        return (coefficients * self.units)[..., self.kept]

    @cached_property
    def units(self) -> np.ndarray:
        return np.append(1.0, self.posterior.fixed.unit)

    @cached_property
    def kept(self) -> np.ndarray:
        return np.flatnonzero([self._has_intercept, *self.live])

    @property
    def _has_intercept(self) -> bool:
        return self.posterior.model.intercept is not None

    @cached_property
    def _is_complete(self) -> np.ndarray:
        """Imputed cells have no one value, so their rows are not examined."""
        masks = [unknown.rows for unknown in self.data.rows.unknowns]
        return ~np.any(masks, axis=0) if masks else np.ones(len(self.data.y), bool)

    def _contrasts(self, y: np.ndarray, weights: np.ndarray) -> list[tuple[np.ndarray, Any]]:
        """Each sums the outputs to one eta, and has a mask of the rows that it is about."""
        if (outputs := self.posterior.family.outputs) == 1:
            return [(np.ones(1), True)]
        commonest, *others = np.argsort(-np.bincount(y, weights, outputs), kind="stable")
        one_hot = np.eye(outputs)
        return [
            (one_hot[other] - one_hot[commonest], np.isin(y, [commonest, other]))
            for other in others[:MOST_CLASSES]
        ]

    @cached_property
    def _all_sources(self) -> list[frozenset[str]]:
        design = self.posterior.design
        if (products := design.products) is None:
            return [frozenset([source]) for source in design.sources]
        pairs = zip(products.sources, products.labels, strict=True)
        return [
            frozenset(n.removesuffix("[missing]") for n in own)
            for own, labels in pairs
            for _ in labels
        ]

    def _effects(self, contrast: np.ndarray) -> Effects:
        posterior = self.posterior.against_commonest(self.data.encoding)
        design, shown = posterior.design, np.flatnonzero(posterior.design.shown)
        mean, sd = (own[0, 1:] for own in posterior.moments())
        if isinstance(posterior, LinearDraws) and len(contrast) > 1:
            draws = contrast @ posterior.reported_draws[..., 1:]
            mean, sd = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
        # A basis's terms, and the indicators of gaps, are no effects that anyone reads.
        expanded = set(design.expansion.inputs) if design.expansion else set()
        names = [design.names[j].partition(" vs [")[0] for j in shown]
        own = [
            k
            for k, j in enumerate(shown)
            if self.live[j] and not names[k].endswith("[missing]") and names[k] not in expanded
            if not (expanded and design.roles[j] == "term")
        ]
        matrix = posterior.reporting[1:].toarray()[own][:, self.kept] / self.units[self.kept]
        sources = [self._all_sources[shown[k]] for k in own]
        return Effects([names[k] for k in own], sources, matrix, mean[own], sd[own])

    def _regression(self, typical: LinearDraws, data: Training, contrast: np.ndarray) -> Regression:
        model, rows, fixed = typical.model, data.rows.as_in_training(), typical.fixed
        params = typical.params(rows)
        params = {k: np.ravel(contrast @ v if k == "eta" else v) for k, v in params.items()}
        family, y = model.family, data.y
        if len(contrast) > 1:
            family, y = Bernoulli(), contrast[y] > 0
        columns = (as_dense(fixed.matrix(rows)) - fixed.centre)[:, self.live]
        columns /= fixed.unit[self.live]
        columns = np.hstack([np.ones((len(y), int(self._has_intercept))), columns])
        of = {key: contrast @ own[0, 0] for key, own in typical.coefficients.items()}
        coef = self.standardised(np.append(of.get("intercept", 0.0), of[fixed.key]))
        given = family, 1.0 * y, params, columns, coef, model.target_scale, model.learns_noise
        if not (terms := [term for term in model.others if not term.predictor]):
            return Regression(*given)
        latent = sparse.hstack([sparse.csr_array(t.matrix(rows)) for t in terms], format="csr")
        precision = sparse.block_diag([typical.precision(term) for term in terms], format="csr")
        random = np.concatenate([of[term.key] for term in terms])
        return Regression(*given, latent, precision / (contrast @ contrast), random)
