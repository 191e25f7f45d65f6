"""A prior with heavy tails, which gives way where the rows contradict it."""

from dataclasses import dataclass

import numpy as np

from credibly.model.priors.base import Prior, Scales
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.gaussian import Weak
from credibly.model.priors.marginals import REAL
from credibly.model.value import Numbers
from credibly.storage.state import stored


@stored("prior/student_t")
@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Prior):
    """Independent Student-t's on a linear model's coefficients, in the data's own units.

    Without `scale`, each has the one that `Weak()` would give it. The posterior is sampled.
    """

    df: float = 3.0
    mean: Numbers = 0
    scale: Numbers = None

    _in_data_units = _reference_levels = True
    _must_be_sampled = True

    def __post_init__(self) -> None:
        self._require_positive("df")
        self._keep("mean")
        self._keep("scale", least=0)

    def _on(self, scales: Scales) -> CoefficientPrior:
        scale = scales.per_column(self.scale, Weak()._on(scales).root, "StudentT's scale")
        mean = scales.per_column(self.mean, 0, "StudentT's mean")
        pairs = zip(mean, scale, strict=True)
        words = [f"StudentT(df {self.df:g}, mean {m:.4g}, scale {s:.4g})" for m, s in pairs]
        return CoefficientPrior.of_marginals(mean, scale, self.df, REAL, np.inf, words)
