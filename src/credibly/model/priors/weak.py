"""The prior for estimating effects: wide enough to leave them to the data."""

from dataclasses import dataclass

import numpy as np

from credibly.model.priors.base import Prior, Scales
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.storage.state import stored


@stored("prior/weak")
@dataclass(frozen=True, eq=False, repr=False)
class Weak(Prior):
    """Independent Normals with the sd scale·u/step(x), never learnt: the default with a formula.

    step(x) is how far a column typically moves while the others stay fixed. Under an identity link
    it is the sd that they leave it, and u is sd(y). Under any other u is 1, and the step goes by
    the typical difference between two rows that differ, so an indicator's is 1 however rare it is.

    A category's first level is the reference. In a formula, an interaction or a power counts net of
    the simpler terms of its columns, so that the prior does not depend on where they are 0.
    """

    scale: float = 2.5

    _reference_levels = True

    def __post_init__(self) -> None:
        self._require_positive("scale")

    def _on(self, scales: Scales) -> CoefficientPrior:
        step = scales.step
        sd = np.divide(self.scale * scales.target_scale, step, out=0 * step, where=step > 0)
        return CoefficientPrior(0 * sd, sd)
