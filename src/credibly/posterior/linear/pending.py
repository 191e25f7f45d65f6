"""The state of a model whose chunks so far leave the posterior improper."""

from dataclasses import dataclass
from typing import Any, NoReturn

from credibly.model.linear import ImproperError
from credibly.posterior.linear.base import LinearPosterior
from credibly.storage.state import stored


@stored("posterior/pending")
@dataclass(frozen=True)
class PendingLinear(LinearPosterior):
    reason: str

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ImproperError(f"{self.reason} More rows, through partial_fit, may mend it.")

    width = property(_refuse)
    predictive = traces = summary = draws = prior = moments = covariance = noise_scale = _refuse
    for_scenarios = _refuse
