"""A posterior of very many groups, as a model file holds it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from credibly.model.terms.varying import Varying
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.linear.log_priors import Named
from credibly.storage.state import stored


@stored("posterior/many_groups", thinned=None, joint_seed=None)
@dataclass(frozen=True)
class ManyGroups(LinearDraws):
    """Its own are the few joint draws that predict. The summary is of all the draws."""

    # The coefficients, the auxiliary parameters and the scales: all draws, but a group's mean.
    others: tuple[Named, ...] = field(kw_only=True)

    @classmethod
    def of(cls, whole: LinearDraws) -> "ManyGroups":
        few = whole.for_many_groups()
        keys = {term.key for term in whole.model.others if isinstance(term, Varying)}
        single = {key: few.coefficients[key].astype(np.float32) for key in keys}
        rest = whole.coefficients | {key: whole.average.coefficients[key] for key in keys}
        joint = few.coefficients | single, few.auxiliary, few.scales
        return cls(whole.model, *joint, others=(rest, whole.auxiliary, whole.scales))

    def parameters(self) -> tuple[np.ndarray, list[str]]:
        return self._without_groups.parameters()

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._without_groups.moments()

    def covariance(self) -> np.ndarray:
        return self._without_groups.covariance()

    def noise_scale(self) -> float | None:
        return self._without_groups.noise_scale()

    @property
    def has_many_groups(self) -> bool:
        return False  # its draws are few already

    @cached_property
    def average(self) -> LinearDraws:
        return self._without_groups.average

    @cached_property
    def _without_groups(self) -> LinearDraws:
        return LinearDraws(self.model, *self.others)  # type: ignore[arg-type]
