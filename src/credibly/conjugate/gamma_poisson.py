"""The rate of events in time or space."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import betainc, gammaln

from credibly.conjugate.checks import one_positive, paired, positive, same_kind, whole


@dataclass(frozen=True)
class GammaPoisson:
    """rate ~ Gamma(alpha, beta), with the mean alpha/beta, and count ~ Poisson(rate·exposure).

    The prior is worth `alpha` events in an exposure of `beta`.

    Attributes:
        log_evidence: The log probability of all the counts so far.
    """

    alpha: float = 1
    beta: float = 1
    log_evidence: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("alpha", "beta"):
            object.__setattr__(self, name, one_positive(name, getattr(self, name)))

    def update(self, counts: Any, exposure: Any = 1) -> "GammaPoisson":
        """A new value, after one count or an array of them, each seen over its `exposure`."""
        k, t = paired(
            "counts and exposure", whole("counts", counts), positive("exposure", exposure)
        )
        alpha, beta = self.alpha + k.sum(), self.beta + t.sum()
        gained = np.sum(k * np.log(t) - gammaln(k + 1)) + gammaln(alpha) - gammaln(self.alpha)
        gained += self.alpha * math.log(self.beta) - alpha * math.log(beta)
        return GammaPoisson(alpha, beta, log_evidence=self.log_evidence + float(gained))

    @property
    def posterior(self) -> Any:
        """The rate, as SciPy's `gamma` distribution."""
        return stats.gamma(self.alpha, scale=1 / self.beta)

    def predictive(self, exposure: float = 1) -> Any:
        """The count in `exposure` more, as SciPy's `nbinom` distribution."""
        return stats.nbinom(self.alpha, self.beta / (self.beta + positive("exposure", exposure)))

    def probability_greater(self, other: "GammaPoisson") -> float:
        """The probability that this rate exceeds the other's: an A/B test."""
        same_kind(self, other)
        return float(betainc(other.alpha, self.alpha, other.beta / (self.beta + other.beta)))
