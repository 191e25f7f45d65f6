"""Quantiles of all the rows of a `Mixture` at once, by root finding."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from credibly.model.families.support import Support

if TYPE_CHECKING:
    from credibly.posterior.mixtures import Mixture

MAX_STEPS = 200  # far more than a search that triples or halves its step ever needs


class OnLink(NamedTuple):
    """A mixture of amounts or shares, on the scale of their logs or logits. A search there stays
    inside the support, and reaches a quantile of any size in a few steps."""

    mixture: "Mixture"
    support: Support
    start: np.ndarray
    stride: np.ndarray

    def target(self, z: np.ndarray) -> np.ndarray:
        return self.support.inside(self.support.link.inverse(z.clip(-750, 700), np))

    def guess(self, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.start, self.stride

    def cdf(self, z: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.mixture.cdf(self.target(z))

    def logpdf(self, z: np.ndarray) -> np.ndarray:
        return self.mixture.logpdf(self.target(z)) + self.support.log_slope(self.target(z))

    def take(self, rows: np.ndarray) -> "OnLink":
        return self._replace(mixture=self.mixture.take(rows))


def continuous_quantile(mixture: "Mixture | OnLink", q: np.ndarray) -> np.ndarray:
    """Newton's method on the distribution function, kept inside a bracket.

    SciPy's `elementwise.find_root` uses no derivative, and needs about four times the evaluations.
    """
    x, stride = (np.array(part, dtype=float) for part in mixture.guess(q))
    result, rows = x.copy(), np.arange(len(q))
    low, high = np.full(len(q), -np.inf), np.full(len(q), np.inf)
    going = stride > 0
    for _ in range(MAX_STEPS):
        if not going.all():
            kept = np.flatnonzero(going)
            if not len(kept):
                break
            mixture = mixture.take(kept)
            x, q, stride, low, high, rows = (v[kept] for v in (x, q, stride, low, high, rows))
        excess = mixture.cdf(x) - q
        low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
        with np.errstate(all="ignore"):
            newton = x - np.clip(excess * np.exp(-mixture.logpdf(x)), -stride, stride)
            # Newton squares the error, so this last step lands within about 1e-11 of the sd.
            close = np.abs(excess) <= 3e-6 * np.minimum(q, 1 - q)
            inside = (newton > low) & (newton < high)
            halved = np.where(
                np.isfinite(low + high), (low + high) / 2, x - np.sign(excess) * stride
            )
        moved = np.where(inside, newton, np.where(close, x, halved))
        stride = np.where(np.abs(moved - x) >= 0.99 * stride, 3 * stride, stride)
        going = ~close & (moved != x)
        result[rows] = x = moved
    return result


def count_quantile(mixture: "Mixture", q: np.ndarray) -> np.ndarray:
    """The least whole number whose distribution function reaches q, by bisection."""
    start, sd = mixture.guess(q)
    x, stride = np.maximum(np.round(start), 0), np.ceil(sd / 4)
    low, high = np.full(len(q), -1.0), np.full(len(q), np.inf)
    rows = np.arange(len(q))
    for _ in range(MAX_STEPS):
        reached = mixture.take(rows).cdf(x[rows]) >= q[rows]
        high[rows[reached]], low[rows[~reached]] = x[rows[reached]], x[rows[~reached]]
        middle = np.floor((low + high) / 2)
        x = np.where(np.isinf(high), low + np.maximum(stride, 1), np.maximum(middle, high - stride))
        x = np.where(x >= high, middle, x)
        stride = 2 * np.maximum(stride, 1)
        rows = np.flatnonzero((x > low) & (x < high))
        if not len(rows):
            break
    return high
