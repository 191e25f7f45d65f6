"""A posterior of very many groups, as a model file holds it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from credibly.model.terms.varying import Varying
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.linear.thinning import for_many_groups
from credibly.storage.state import stored


@stored("posterior/many_groups", thinned=None, joint_seed=None, without_groups="others")
@dataclass(frozen=True)
class ManyGroups(LinearDraws):
    """Its draws are the few joint ones that predict. The summary is of all the draws."""

    # The posterior that it stands for, with each group's mean in place of that group's draws.
    without_groups: LinearDraws = field(kw_only=True)

    @classmethod
    def of(cls, whole: LinearDraws) -> "ManyGroups":
        few = for_many_groups(whole)
        keys = [t.key for t in whole.model.others if isinstance(t, Varying) and not t.listed]
        single = few.coefficients | {key: few.coefficients[key].astype(np.float32) for key in keys}
        means = whole.coefficients | {key: whole.average.coefficients[key] for key in keys}
        without_groups = replace(whole, coefficients=means)
        return cls(whole.model, single, few.auxiliary, few.scales, without_groups=without_groups)

    @property
    def leave_one_out(self) -> str | None:  # type: ignore[override]
        return self.without_groups.leave_one_out

    def summary(self, level: float) -> pd.DataFrame:
        return self._all_draws.summary(level)

    def parameters(self) -> tuple[np.ndarray, list[str]]:
        return self._all_draws.parameters()

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._all_draws.moments()

    def covariance(self) -> np.ndarray:
        return self._all_draws.covariance()

    def noise_scale(self) -> float | None:
        return self._all_draws.noise_scale()

    @property
    def has_many_groups(self) -> bool:
        return False  # its draws are few already

    @cached_property
    def average(self) -> LinearDraws:
        return self._all_draws.average

    @cached_property
    def _all_draws(self) -> LinearDraws:
        """Under the present model, which `with_family` or `against_commonest` may have changed."""
        return replace(self.without_groups, model=self.model)
