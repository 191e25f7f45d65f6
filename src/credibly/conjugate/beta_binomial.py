"""The rate of success in independent trials."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import integrate, stats
from scipy.special import betainc, betaincinv, betaln

from credibly.conjugate.checks import one_positive, paired, same_kind, whole
from credibly.errors import DataError


@dataclass(frozen=True)
class BetaBinomial:
    """rate ~ Beta(alpha, beta), and successes ~ Binomial(trials, rate).

    Attributes:
        log_evidence: The log probability of all the counts so far, binomial coefficients included.
    """

    alpha: float = 1
    beta: float = 1
    log_evidence: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("alpha", "beta"):
            object.__setattr__(self, name, one_positive(name, getattr(self, name)))

    def update(self, successes: Any, trials: Any) -> "BetaBinomial":
        """A new value, after `successes` in `trials`: two numbers, or arrays of several runs."""
        k, n = paired(
            "successes and trials", whole("successes", successes), whole("trials", trials)
        )
        if (k > n).any():
            raise DataError(f"{k[k > n][0]:g} successes can't come of {n[k > n][0]:g} trials.")
        alpha, beta = self.alpha + k.sum(), self.beta + (n - k).sum()
        orders = -np.sum(np.log1p(n) + betaln(k + 1, n - k + 1))
        gained = orders + betaln(alpha, beta) - betaln(self.alpha, self.beta)
        return BetaBinomial(alpha, beta, log_evidence=self.log_evidence + float(gained))

    @property
    def posterior(self) -> Any:
        """The rate, as SciPy's `beta` distribution."""
        return stats.beta(self.alpha, self.beta)

    def predictive(self, trials: int = 1) -> Any:
        """The successes in `trials` more, as SciPy's `betabinom` distribution."""
        return stats.betabinom(whole("trials", trials).astype(int), self.alpha, self.beta)

    def probability_greater(self, other: "BetaBinomial") -> float:
        """The probability that this rate exceeds the other's: an A/B test."""
        same_kind(self, other)
        return min(max(_greater([self.alpha, self.beta, other.alpha, other.beta]), 0.0), 1.0)


def _greater(shapes: list[float]) -> float:
    """P(X > Y), for X ~ Beta(a, b) and Y ~ Beta(c, d)."""
    a, b, c, d = shapes
    for index, sign in enumerate((1, -1, -1, 1)):
        if shapes[index] < 1:
            # Such a shape puts mass nearer to 0 or 1 than a float can be. Raising it by one adds
            # ±B(a + c, b + d) / (B(a, b)·B(c, d)·shape) to the probability.
            step = math.exp(betaln(a + c, b + d) - betaln(a, b) - betaln(c, d)) / shapes[index]
            raised = [shape + (position == index) for position, shape in enumerate(shapes)]
            return _greater(raised) - sign * step
    if stats.beta.var(a, b) > stats.beta.var(c, d):
        a, b, c, d = d, c, b, a  # X > Y is 1 − Y > 1 − X
    # Along the quantiles of the narrower one, the other's distribution function is smooth.
    result = integrate.tanhsinh(
        lambda q: betainc(c, d, betaincinv(a, b, q)), 0, 1, atol=1e-15, minlevel=4
    )
    return float(result.integral)
