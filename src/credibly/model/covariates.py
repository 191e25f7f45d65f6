"""The distribution of one input given the others, from which its missing cells are proposed.

It is the semiparametric odds-ratio model (Chen, Xie & Qian 2011): the column's own distribution,
tilted by the others. So a skewed column stays skewed, and a category is a multinomial logit. A
number is cut into narrow bins of its normal score, which then serve as its levels.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg
from scipy.special import ndtr, ndtri

FARTHEST = 5.0  # normal score
KNOTS = np.linspace(-FARTHEST, FARTHEST, 201)
EDGES = np.array([-FARTHEST, *np.linspace(-3.25, 3.25, 27), FARTHEST])
BELOW = ndtr(EDGES)
BIN_SHARES = np.diff(BELOW)
BIN_MEANS = -np.diff(np.exp(-(EDGES**2) / 2)) / np.sqrt(2 * np.pi) / BIN_SHARES
GROWTH = 0.7, 1.5  # the range of that of the log of a tail's steps, for each unit of the score
SMOOTHING = 6  # knots
PILE = 0.05  # the share of the cells from which a value is a point mass, such as many zeros
LEVEL_SD, INTERCEPT_SD = 1.0, 5.0  # of the priors of each level's own logit, and of the common tilt
MOST_STEPS, CHUNK = 30, 1024


@dataclass(frozen=True)
class Margin:
    """A number as a function of its normal score: the quantiles of the cells that were seen."""

    values: np.ndarray  # at the `KNOTS`

    @classmethod
    def of(cls, seen: np.ndarray, weights: np.ndarray) -> Self:
        """Some unseen cells lie beyond all of those, so each tail goes on as it was growing."""
        order = np.argsort(seen)
        seen, weights = seen[order], weights[order]
        above, half = np.cumsum(weights), np.minimum(weights, weights.mean()).clip(max=1) / 2
        shares = np.column_stack([above - weights + half, above - half]).ravel() / above[-1]
        scores, cells = ndtri(shares.clip(BELOW[0], BELOW[-1])), seen.repeat(2)
        values = np.interp(KNOTS, scores, cells)
        for end, last in ((scores[0], seen[:2]), (scores[-1], seen[-2:])):
            middle, near, far = np.interp([0, end / 2, end], scores, cells)
            if near == far or not np.ptp(last):  # cells pile up at a bound
                continue
            ratio = (far - near) / (near - middle) if near != middle else np.inf
            growth = np.clip(np.log(ratio) / abs(end / 2), *GROWTH)
            beyond = (KNOTS * np.sign(end) - abs(end)).clip(0)
            values += (far - near) * np.expm1(growth * beyond) / -np.expm1(-growth * abs(end / 2))
        # Chance clusters of cells would be spikes of density, which pass for knowledge of a cell.
        padded = np.pad(values - values[0], 4 * SMOOTHING, "reflect", reflect_type="odd")
        kernel = np.exp(-(np.linspace(-4, 4, 8 * SMOOTHING + 1) ** 2) / 2)
        smooth = values[0] + np.convolve(padded, kernel / kernel.sum(), "valid")
        distinct, firsts, counts = np.unique(values, return_index=True, return_counts=True)
        ends = firsts + counts - 1
        for pile in np.flatnonzero(ndtr(KNOTS[ends]) - ndtr(KNOTS[firsts]) > PILE):
            smooth[: ends[pile] + 1] = smooth[: ends[pile] + 1].clip(max=distinct[pile])
            smooth[firsts[pile] :] = smooth[firsts[pile] :].clip(min=distinct[pile])
        return cls(np.maximum.accumulate(smooth))

    def value(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, KNOTS, self.values)

    def score(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The inverse. Tied cells are spread over the scores that give them."""
        first, last = (np.searchsorted(self.values, cells, side) for side in ("left", "right"))
        scores, tied = np.interp(cells, self.values, KNOTS), last - first > 1
        scores[tied] = ndtri(rng.uniform(ndtr(KNOTS[first[tied]]), ndtr(KNOTS[last[tied] - 1])))
        return scores

    def features(self) -> np.ndarray:
        """(bins, 3), by which it can be tilted: the score, its square, and what the value has
        beyond those. So the others can move its location and its spread, on either scale."""
        values = self.value(BIN_MEANS.clip(-2.5, 2.5))
        run = np.unique(self.value(BIN_MEANS), return_inverse=True)[1]
        scores = (np.bincount(run, BIN_SHARES * BIN_MEANS) / np.bincount(run, BIN_SHARES))[run]
        columns = np.column_stack([scores, scores**2, values - values[0]])
        columns /= np.sqrt(BIN_SHARES @ np.square(columns - BIN_SHARES @ columns)).clip(1e-150)
        roots = np.sqrt(BIN_SHARES)[:, None]
        q, r = np.linalg.qr(np.hstack([roots, roots * columns]))
        return (q * r.diagonal() / roots)[:, 1:]


def bins_of(scores: np.ndarray) -> np.ndarray:
    return np.searchsorted(EDGES[1:-1], scores)


def scores_within(bins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return ndtri(BELOW[bins] + BIN_SHARES[bins] * rng.random(bins.shape))


class OddsRatioModel:
    """P(level k | w) ∝ shares[k]·exp(a[k] + features[k]·B·w), for standardised w that start with 1.

    It holds the mode of a and B, and follows that as the cells change.
    """

    def __init__(
        self, shares: np.ndarray, features: np.ndarray, sds: np.ndarray, size: int
    ) -> None:
        """`sds` are those of the priors of each feature's slopes, and `size` counts w."""
        self.log_shares, self.features = np.log(shares), features
        # Narrower for many predictors, so that together they are not wild.
        slopes = np.outer(sds, np.ones(size)) / max(np.sqrt(size / 5), 1)
        slopes[:, 0] = INTERCEPT_SD
        self.precision = np.append(np.full(len(shares), LEVEL_SD), slopes) ** -2.0
        self.mode = np.zeros(len(self.precision))
        self._factor: np.ndarray | None = None  # of the information, which seldom needs renewing

    def log_chances(self, w: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """(units, levels)."""
        count = len(self.features)
        slopes = self.features @ parameters[count:].reshape(self.features.shape[1], w.shape[1])
        logits = slopes @ w.T + (self.log_shares + parameters[:count])[:, None]
        logits -= logits.max(axis=0)
        return (logits - np.log(np.exp(logits).sum(axis=0))).T

    def drawn(
        self, w: np.ndarray, levels: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Parameters from Laplace's approximation, given each unit's level. From the last mode,
        one step of Newton's method is enough."""
        units, is_first = np.arange(len(w)), self._factor is None

        def at(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            logs = self.log_chances(w, parameters)
            return weights @ logs[units, levels] - self.precision @ parameters**2 / 2, logs

        density, log_chances = at(self.mode)
        for _ in range(MOST_STEPS):
            chances = np.exp(log_chances)
            if is_first or self._factor is None:
                self._factor = np.linalg.cholesky(self._information(w, chances, weights))
            residuals = chances * -weights[:, None]
            residuals[units, levels] += weights
            gradient = np.append(residuals.sum(axis=0), self.features.T @ (residuals.T @ w))
            gradient -= self.precision * self.mode
            step = linalg.cho_solve((self._factor, True), gradient, check_finite=False)
            for halvings in range(MOST_STEPS):
                there, log_chances = at(moved := self.mode + step / 2**halvings)
                if there >= density:
                    break
            self.mode, density, is_first = moved, there, is_first or halvings > 0
            if not is_first or step @ gradient < 1:
                break
        assert self._factor is not None
        z = rng.standard_normal(len(self.mode))
        return self.mode + linalg.solve_triangular(self._factor.T, z, check_finite=False)

    def _information(self, w: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Σ weight·Cov(s), for the statistic s = [a level's indicators, its features ⊗ w]."""
        (count, rank), size = self.features.shape, w.shape[1]
        pairs = (self.features[:, :, None] * self.features[:, None]).reshape(count, -1)
        # Σ chance·pair·wwᵀ is summed by the pair or by the level, whichever are fewer.
        before, after = (pairs, np.eye(rank**2)) if rank**2 < count else (np.eye(count), pairs)
        first, second = np.zeros((count, size)), np.zeros((len(after), size, size))
        products = np.diag(self.precision)
        for start in range(0, len(w), CHUNK):
            p, x, mass = (part[start : start + CHUNK] for part in (chances, w, weights[:, None]))
            first += (p * mass).T @ x
            for total, shares in zip(second, (p * mass @ before).T, strict=True):
                total += (x.T * shares) @ x
            tilted = ((p @ self.features)[:, :, None] * x[:, None]).reshape(len(x), -1)
            means = np.hstack([p, tilted]) * np.sqrt(mass)
            products -= means.T @ means
        across = (self.features[:, :, None] * first[:, None]).reshape(count, -1)
        inner = np.tensordot(after, second, (0, 0)).reshape(rank, rank, size, size)
        inner = inner.transpose(0, 2, 1, 3).reshape([rank * size] * 2)
        return products + np.block([[np.diag(first[:, 0]), across], [across.T, inner]])
