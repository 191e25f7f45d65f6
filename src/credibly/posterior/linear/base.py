"""What the posteriors of linear models share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from credibly.model.linear.prior import LinearPrior
from credibly.posterior.base import Posterior
from credibly.posterior.linear.design import Design
from credibly.tables.columns import CategoryColumn
from credibly.tables.encoded import Encoded, Gap
from credibly.tables.encoding import Encoding


@dataclass(frozen=True)
class LinearPosterior(Posterior):
    """Of η = level + (x − centre)·w. What is reported is the intercept, then the coefficients."""

    design: Design
    priors: LinearPrior

    @cached_property
    def reporting(self) -> sparse.csr_array:
        return self.design.reporting(self.priors.scales.centre)

    @property
    def reported_names(self) -> list[str]:
        return ["intercept", *self.design.shown_names]

    @abstractmethod
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and sds of what is reported, each (outputs, 1 + coefficients)."""

    @abstractmethod
    def covariance(self) -> np.ndarray:
        """The covariance of what is reported, output after output."""

    @abstractmethod
    def noise_scale(self) -> float | None:
        """The posterior mean of σ, if there is one."""

    def against_commonest(self, encoding: Encoding) -> Self:
        """Reporting a category's levels against its commonest: the rows fix only differences."""
        categories = [c for c in encoding.columns if isinstance(c, CategoryColumn) and c.levels]
        commonest = {c.name: f"{c.name}[{c.levels[c.counts.argmax()]}]" for c in categories}
        return replace(self, design=self.design.contrasting(commonest))

    def unknowns(self, rows: Encoded) -> tuple[list[Gap], list[Gap]]:
        """The rows' missing numbers, and their unknown levels."""
        gaps = (*rows.gaps, *rows.known_gaps)
        return [gap for gap in gaps if not gap.levels], [gap for gap in gaps if gap.levels]

    def never_varied(self, gap: Gap) -> bool:
        """Whether training saw one level only, so that just the prior speaks for another."""
        return not self.priors.scales.unit[gap.columns].any()

    def centred_product(self, matrix: Any, right: Any) -> np.ndarray:
        """(matrix − centre) @ right, without making a sparse matrix dense."""
        centre = self.priors.scales.centre
        if sparse.issparse(matrix):
            return matrix @ right - centre @ right
        return (matrix - centre) @ right
