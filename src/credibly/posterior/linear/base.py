"""What the posteriors of linear models share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from credibly.model.formula.variables import Factor
from credibly.model.linear import LinearModel
from credibly.model.terms.design import Design
from credibly.model.terms.fixed import Fixed
from credibly.model.terms.markov import Markov
from credibly.posterior.base import Posterior
from credibly.posterior.correction import Correction
from credibly.posterior.design_based import design_based
from credibly.tables.columns import CategoryColumn
from credibly.tables.encoding import Encoding


@dataclass(frozen=True)
class LinearPosterior(Posterior):
    """What it reports first is the intercept at x = 0, then the fixed effects."""

    model: LinearModel

    has_coefficients = True

    @property
    def noiseless(self) -> bool:
        return self.model.noise == 0

    @property
    def fixed(self) -> Fixed:
        return self.model.fixed

    @property
    def design(self) -> Design:
        return self.fixed.design

    @cached_property
    def reporting(self) -> sparse.csr_array:
        matrix = self.design.reporting(self.fixed.centre)
        if self.family.has_thresholds:  # they take the intercept up
            return sparse.diags_array(np.arange(matrix.shape[0]) > 0, dtype=float).tocsr() @ matrix
        return matrix

    @property
    def reports_intercept(self) -> bool:
        return self.model.intercept is not None and not self.family.has_thresholds

    @property
    def reported(self) -> slice:
        """Of [intercept, coefficients]: without an intercept that the model does not have."""
        return slice(0 if self.reports_intercept else 1, None)

    @property
    def reported_names(self) -> list[str]:
        return ["intercept", *self.design.shown_names][self.reported]

    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and sds of [intercept, coefficients], each (outputs, 1 + coefficients)."""

    @abstractmethod
    def covariance(self) -> np.ndarray:
        """Their covariance, output after output."""

    @abstractmethod
    def noise_scale(self) -> float | None:
        """The posterior mean of σ, if there is one."""

    def typical(self) -> Any:
        """The `LinearDraws` of one point: the mean coefficients, and the median of all else."""
        raise NotImplementedError

    def reference_levels(self) -> dict[str, tuple[str, ...]]:
        levels: dict[str, tuple[str, ...]] = {}
        for term in reversed(self.model.terms):  # so that eta's have the last word
            if isinstance(term, Fixed) and (products := term.design.products):
                levels |= {v.name: v.levels for v in products.variables if isinstance(v, Factor)}
        return levels

    def products(self) -> list[frozenset[str]]:
        return [names for term in self.model.terms if not term.predictor for names in term.sources]

    def smoothed(self) -> list[str]:
        return list(dict.fromkeys(name for t in self.model.terms for name in sorted(t.curved)))

    def drifting(self) -> set[str]:
        return {name for t in self.model.others if isinstance(t, Markov) for name in t.curved}

    def ordering(self) -> set[str]:
        errors = [t for t in self.model.others if isinstance(t, Markov) and not t.curved]
        others = (t for t in self.model.terms if not any(t is error for error in errors))
        times = {name for term in errors for name in term.timeline.time.sources}
        return times.difference(*(names for term in others for names in term.sources))

    def against_commonest(self, encoding: Encoding) -> Self:
        """Reporting a category's levels against its commonest: the rows fix only differences."""
        categories = [c for c in encoding.columns if isinstance(c, CategoryColumn) and c.levels]
        commonest = {c.name: f"{c.name}[{c.levels[c.counts.argmax()]}]" for c in categories}
        return replace(self, model=self.model.with_fixed(design=self.design.contrasting(commonest)))

    def coefficient_rows(self) -> np.ndarray:
        places = np.arange(self.family.outputs * len(self.reported_names))
        return places.reshape(self.family.outputs, -1)[:, int(self.reports_intercept) :].ravel()

    def by_design(self, table: pd.DataFrame, correction: Correction, level: float) -> pd.DataFrame:
        if correction.columns.is_flexible:
            return table
        rows = self.design.reporting(self.fixed.centre).toarray()
        gradients = np.kron(self.family.contrasts, rows[self.reported])
        if self.family.has_thresholds:  # which have the design effect of the intercept
            count = sum(name.startswith("threshold[") for name in table.index[len(gradients) :])
            gradients = np.vstack([gradients, np.eye(1, len(rows[0])).repeat(count, axis=0)])
        return design_based(table, gradients, correction, level, self.family.support.discrete)

    def columns(self, encoding: Encoding) -> pd.DataFrame:
        design = self.design
        facts = {"source": design.sources, "role": design.roles, "sd": self.fixed.sd}
        table = pd.DataFrame(facts, index=design.names)[design.shown]
        return table.assign(importance=np.abs(self.moments()[0][:, 1:]).max(axis=0) * table["sd"])
