"""A penalised spline: Gaussian coefficients whose learnt scale is the smoothness (Wood 2017)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.model.expansions import SplineBasis, distinct_knots
from credibly.model.formula.variables import Factor, Number
from credibly.model.priors import HalfCauchy, HalfNormal
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.scale import in_words
from credibly.model.terms.base import Term
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded


@stored("term/smooth")
@dataclass(frozen=True)
class Smooth(Term):
    """The part of a natural cubic spline that bends. Its straight part is a fixed effect.

    The prior is a penalty on ∫f''². Its scale is the root mean square that it expects of f.
    """

    x: Number
    basis: SplineBasis
    scale: HalfNormal | HalfCauchy
    by: Factor | Number | None = None  # a number multiplies the curve
    level: int = 0  # of a category `by`, in whose rows alone the term counts

    kind = "smooth"

    @classmethod
    def through(
        cls,
        x: Number,
        numbers: np.ndarray,
        weights: np.ndarray,
        count: int,
        scale: HalfNormal | HalfCauchy,
        by: Factor | Number | None = None,
        level: int = 0,
    ) -> "Smooth":
        """With up to `count` knots at quantiles of the different `numbers`."""
        values = np.unique(numbers)
        knots = distinct_knots(np.quantile(values, np.linspace(0, 1, min(count, len(values)))))
        knots = knots if len(knots) > 2 else distinct_knots(np.linspace(values[0], values[-1], 3))
        basis = SplineBasis.through((x.label,), [knots])
        # Take away the line that fits each column best on these rows. Lines are splines too.
        mean, roots = (
            np.average(numbers, weights=weights),
            np.sqrt(weights / weights.sum())[:, None],
        )
        line, at_knots = (np.vander((own - mean) / np.ptp(knots), 2) for own in (numbers, knots))
        columns = basis.terms(numbers[:, None])
        slopes = np.linalg.lstsq(roots * line, roots * columns)[0]
        size = np.linalg.norm(roots * (columns - line @ slopes))
        heights = (basis.heights[0] - at_knots @ slopes) / size
        basis = SplineBasis(basis.inputs, basis.names, basis.sources, basis.knots, (heights,))
        return cls(x, basis, scale, by, level)

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"s({self.x.label})" + (f":{self.by.labels[self.level]}" if self.by else "")

    @cached_property
    def labels(self) -> list[str]:
        return [f"{self.name}[{index + 1}]" for index in range(len(self.basis.names))]

    @cached_property
    def prior(self) -> CoefficientPrior:  # type: ignore[override]
        ones = np.ones(len(self.labels))
        return CoefficientPrior(0 * ones, ones, scale=self.scale)

    @property
    def sources(self) -> list[frozenset[str]]:
        return [self.x.sources | self.by.sources if self.by else self.x.sources]

    @property
    def curved(self) -> frozenset[str]:
        return self.x.sources

    def matrix(self, rows: Encoded) -> np.ndarray:
        columns = self.basis.terms(self.x.matrix(rows.values))
        return (
            columns if self.by is None else columns * self.by.matrix(rows.values)[:, [self.level]]
        )

    def describe(self, has_noise: bool) -> list[str]:
        knots = len(self.basis.knots[0])
        return [
            f"{self.name}: a cubic spline on {knots} knots, whose scale ~ {in_words(self.scale)}"
        ]
