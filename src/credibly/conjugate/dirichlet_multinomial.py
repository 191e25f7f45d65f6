"""The shares of several outcomes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaln

from credibly.conjugate.beta_binomial import BetaBinomial
from credibly.conjugate.checks import positive, same_kind, whole
from credibly.errors import DataError
from credibly.model.value import Value


@dataclass(frozen=True, eq=False, repr=False)
class DirichletMultinomial(Value):
    """shares ~ Dirichlet(alpha), and counts ~ Multinomial(trials, shares).

    Attributes:
        alpha: A number for each outcome, or one for all of them until the first update.
        log_evidence: The log probability of all the counts so far, multinomial coefficients
            included.
    """

    alpha: Any = 1
    log_evidence: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        alpha = positive("alpha", self.alpha)
        if alpha.ndim > 1 or (alpha.ndim and alpha.size < 2):
            raise DataError(
                f"alpha must hold a number for each of two or more outcomes; got {alpha}."
            )
        self._keep("alpha")

    def update(self, counts: Any) -> "DirichletMultinomial":
        """A new value, after a count of each outcome, or a table with a row for each run."""
        runs = np.atleast_2d(whole("counts", counts))
        if runs.ndim > 2 or runs.shape[1] < 2 or np.size(self.alpha) not in (1, runs.shape[1]):
            outcomes = np.size(self.alpha) if np.ndim(self.alpha) else "two or more"
            raise DataError(
                f"counts must hold a number for each of {outcomes} outcomes; got the shape "
                f"{np.shape(counts)}."
            )
        before = np.broadcast_to(self.alpha, runs.shape[1])
        after = before + runs.sum(axis=0)
        orders = gammaln(runs.sum(axis=1) + 1).sum() - gammaln(runs + 1).sum()
        gained = orders + _log_beta(after) - _log_beta(before)
        return DirichletMultinomial(after, log_evidence=self.log_evidence + float(gained))

    @property
    def posterior(self) -> Any:
        """The shares, as SciPy's `dirichlet` distribution."""
        return stats.dirichlet(self._each)

    def predictive(self, trials: int = 1) -> Any:
        """The counts in `trials` more, as SciPy's `dirichlet_multinomial` distribution."""
        return stats.dirichlet_multinomial(self._each, whole("trials", trials).astype(int))

    def probability_greater(self, other: "DirichletMultinomial") -> np.ndarray:
        """For each outcome, the probability that its share here exceeds its share in the other."""
        same_kind(self, other)
        if len(self._each) != len(other._each):
            raise DataError(f"These have {len(self._each)} and {len(other._each)} outcomes.")
        shares = ([BetaBinomial(a, v._each.sum() - a) for a in v._each] for v in (self, other))
        return np.array([one.probability_greater(two) for one, two in zip(*shares, strict=True)])

    @property
    def _each(self) -> np.ndarray:
        if not np.ndim(self.alpha):
            raise DataError("The number of outcomes is unknown: give alpha as a list, or update.")
        return self.alpha


def _log_beta(alpha: np.ndarray) -> float:
    return gammaln(alpha).sum() - gammaln(alpha.sum())
