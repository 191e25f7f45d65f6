"""More zeros than a family gives, or zeros where it has none."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import expit

from credibly.model.families.base import Numeric, Params
from credibly.model.families.wrapper import Wrapper
from credibly.model.parameters import IDENTITY, Array, Parameter, softplus
from credibly.storage.state import stored

ZERO = "zero~intercept"  # the logit of π
TINY = 1e-300
EVEN = Parameter(
    ZERO,
    lambda v, xp: -xp.logaddexp(0.0, v) - xp.logaddexp(0.0, -v),
    f"logistic({ZERO}) ~ Uniform(0, 1)",
    IDENTITY,
    start=0.0,
)


@dataclass(frozen=True)
class Zeros(Wrapper):
    """Above 0, its probabilities are the base's times `share`. All that is left lies at 0."""

    @abstractmethod
    def share(self, p: Params) -> Array: ...

    def changes(self) -> dict[str, Any]:
        support, meaning = self.base.support.with_zero(), f"{self.base.meaning} (extra zeros aside)"
        return {"support": support, "meaning": meaning, "shapes": (*self.base.shapes, EVEN)}

    def cdf(self, y: Array, p: Params) -> Array:
        return 1 - self.sf(y, p)

    def sf(self, y: Array, p: Params) -> Array:
        return np.where(y < 0, 1.0, self.share(p) * self.base.sf(np.maximum(y, 0), p))

    def log_tail(self, y: Array, p: Params, side: int) -> Array:
        return np.where((y <= 0) & (side > 0), 0.0, super().log_tail(y, p, side))

    def mean(self, p: Params) -> Array:
        return self.share(p) * self.base.mean(p)

    def variance(self, p: Params) -> Array:
        share, mean = self.share(p), self.base.mean(p)
        return np.maximum(share * self.base.variance(p) + share * mean * (mean - share * mean), 0)


@stored("family/zero_inflated")
@dataclass(frozen=True)
class ZeroInflated(Zeros):
    """With the probability π a count is 0, and otherwise from the base (Lambert 1992)."""

    def changes(self) -> dict[str, Any]:
        return super().changes() | {"name": f"zero-inflated {self.base.name}"}

    def share(self, p: Params) -> Array:
        return expit(-p[ZERO])

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        base = self.base.log_prob(y, p, xp)
        either = base + softplus(p[ZERO] - base, xp) * (y == 0)
        return xp.where(xp.isneginf(base) & (y != 0), base, either) - softplus(p[ZERO], xp)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        extra = expit(p[ZERO] - self.base.log_zero(p)) * (y == 0)  # the chance that this 0 is one
        gradient = {name: (1 - extra) * by for name, by in self.base.gradient(y, p).items()}
        return gradient | {ZERO: extra - expit(p[ZERO])}

    def information(self, y: Array, p: Params) -> Array:
        return self._information(y, p)[0]

    def joint_information(self, y: Array, p: Params, names: Sequence[str]) -> np.ndarray:
        joint = super().joint_information(y, p, names)
        joint *= np.eye(len(joint)).reshape(*joint.shape[:2], *[1] * (joint.ndim - 2))
        if ZERO in names:
            j = 1 + names.index(ZERO)
            _, joint[0, j], joint[j, j] = self._information(y, p)
            joint[j, 0] = joint[0, j]
        return joint

    def _information(self, y: Array, p: Params) -> tuple[Array, Array, Array]:
        """On eta, across, and on the logit. That observed is often negative at a 0, so this is the
        expected, scaled to what the base observes."""
        log_zero, pi, share = self.base.log_zero(p), expit(p[ZERO]), self.share(p)
        extra, zero = expit(p[ZERO] - log_zero), np.exp(log_zero)
        score = self.base.gradient(np.zeros(()), p)["eta"]
        across = share * zero * score * extra
        expected = self.base.information(self.base.mean(p), p)
        ratio = self.base.information(y, p) / np.maximum(expected, TINY)
        ratio += (1 - ratio) * extra * (y == 0)
        on_logit = (pi + share * zero) * (extra - pi) ** 2 + share * pi**2 * (1 - zero)
        return ratio * (share * expected - across * score).clip(0), across * ratio**0.5, on_logit

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return self.base.sample(rng, p) * (rng.random(np.shape(p["eta"])) < self.share(p))


@stored("family/hurdle")
@dataclass(frozen=True)
class Hurdle(Zeros):
    """With the probability π the target is 0, and otherwise from the base, given that it is above
    0 (Cragg 1971; Mullahy 1986)."""

    def changes(self) -> dict[str, Any]:
        apart = self.base.orthogonal and not self.base.counts
        return super().changes() | {"name": f"hurdle {self.base.name}", "orthogonal": apart}

    def share(self, p: Params) -> Array:
        """It is 0 for a row without trials or exposure, which can only be 0."""
        above = -np.expm1(self.base.log_zero(p)) if self.counts else 1.0
        return expit(-p[ZERO]) * (above > TINY) / np.maximum(above, TINY)

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        positive, at_zero = self.base.log_prob(self._above_zero(y, xp), p, xp), p[ZERO]
        if self.counts:
            above = -xp.expm1(self.base.log_zero(p, xp))
            positive = positive - xp.log(xp.maximum(above, TINY if xp is np else 1e-30))
            at_zero = xp.where(above > 0, at_zero, softplus(at_zero, xp))
        return xp.where(y == 0, at_zero, positive) - softplus(p[ZERO], xp)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        gradient = self.base.gradient(self._above_zero(y, np), p)
        if self.counts:
            odds = 1 / np.expm1(np.clip(-self.base.log_zero(p), TINY, 700))
            at_zero = self.base.gradient(np.zeros(()), p)
            gradient = {name: by + odds * at_zero[name] for name, by in gradient.items()}
        gradient = {name: by * (y > 0) for name, by in gradient.items()}
        return gradient | {ZERO: (y == 0) - expit(p[ZERO])}

    def information(self, y: Array, p: Params) -> Array:
        if self.counts:
            return super().information(y, p)
        return self.base.information(self._above_zero(y, np), p) * (y > 0)

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        drawn = self.base.sample(rng, p)
        cleared = (rng.logistic(size=drawn.shape) > p[ZERO]) & (self.share(p) > 0)
        again = cleared & (drawn == 0)
        at = {name: np.broadcast_to(values, drawn.shape)[again] for name, values in p.items()}
        drawn[again] = _positive_counts(self.base, at, rng)
        return drawn * cleared

    def _above_zero(self, y: Array, xp: ModuleType) -> Array:
        """With a value that the base allows in place of each 0."""
        return y if self.counts else xp.where(y == 0, 0.5, y)


def _positive_counts(family: Numeric, p: Params, rng: np.random.Generator) -> np.ndarray:
    """By bisection on the tail. Drawing until one is above 0 could take for ever."""
    low = np.zeros(len(p["eta"]))
    wanted, high = rng.random(len(low)) * family.sf(low, p), low + np.inf
    while len(rows := np.flatnonzero(high - low > 1 + 1e-15 * low)):
        k = np.minimum(2 * low[rows] + 1, np.floor((low[rows] + high[rows]) / 2))
        beyond = family.sf(k, {name: values[rows] for name, values in p.items()}) > wanted[rows]
        low[rows[beyond]], high[rows[~beyond]] = k[beyond], k[~beyond]
    return high


ZEROS: dict[str, type[ZeroInflated | Hurdle]] = {"inflated": ZeroInflated, "hurdle": Hurdle}
