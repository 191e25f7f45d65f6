"""The prior for estimating effects: wide enough to leave them to the data."""

from dataclasses import dataclass

import numpy as np

from credibly.model.priors.base import Prior, Scales
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.storage.state import stored


@stored("prior/weak")
@dataclass(frozen=True, eq=False, repr=False)
class Weak(Prior):
    """Independent Normals with the sd scale·u/sd(x), never learnt: the default with a formula.

    u is sd(y) under an identity link, and 1 under any other. A category's first level is the
    reference. In a formula, an interaction or a power counts net of the simpler terms of its
    columns, so that the prior does not depend on where they are 0.
    """

    scale: float = 2.5

    _reference_levels = True

    def __post_init__(self) -> None:
        self._require_positive("scale")

    def _on(self, scales: Scales) -> CoefficientPrior:
        size = np.where(scales.size > 0, scales.size, scales.unit) * (scales.unit > 0)
        sd = np.divide(self.scale * scales.target_scale, size, out=0 * size, where=size > 0)
        return CoefficientPrior(0 * sd, sd)
