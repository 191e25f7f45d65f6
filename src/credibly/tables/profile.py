"""A small summary of the training rows, against which new ones are seen to be unlike them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import fdtri

from credibly.matrices import as_dense
from credibly.storage.state import stored
from credibly.tables.columns import Feature
from credibly.tables.encoded import Encoded

MOST_ROWS, MOST_CELLS = 5000, 200_000
MOST_DESCRIBED, MOST_JOINT = 1000, 100  # columns
COMMON = 0.1  # the share that a level needs, or every row that has it would be far from the rest
RARE = 1e-4  # the chance that a row like the training rows is called unusual
RIDGE = 1e-3  # of a column's variance, so that rounding makes no row unusual


@stored("profile")
@dataclass(frozen=True)
class Profile:
    """Moments of the encoded columns `names`. It holds nothing of any one row."""

    names: tuple[str, ...]
    rows: float
    mean: np.ndarray
    sd: np.ndarray
    joint: np.ndarray  # the places of those that `covariance` is about
    covariance: np.ndarray
    farthest: float  # the squared Mahalanobis distance beyond which a row is unusual
    fractional: tuple[str, ...] = ()  # the numbers that are not all whole

    @classmethod
    def of(
        cls, features: Sequence[Feature], rows: Encoded, weights: np.ndarray | None
    ) -> "Profile":
        """From a sample of the rows."""
        features, count = features[:MOST_DESCRIBED], len(rows)
        size = min(count, MOST_ROWS, max(MOST_CELLS // max(len(features), 1), 300))
        chosen = np.sort(np.random.default_rng(0).choice(count, size, replace=False))
        values = as_dense(rows.values[chosen][:, : len(features)])
        shares = np.ones(size) if weights is None else weights[chosen]
        shares = shares / shares.sum()
        fractions = np.where(values == np.floor(values), np.nan, values)
        least, most = np.fmin.reduce(fractions, axis=0), np.fmax.reduce(fractions, axis=0)
        # A gap is filled with the mean, so there one fraction says nothing.
        gapped = {gap.source for gap in (*rows.unknowns, *rows.filled_in)}
        has_gaps = [feature.source in gapped for feature in features]
        has_fractions = np.where(has_gaps, least < most, least <= most)
        mean = values[0] + shares @ (values - values[0])
        values = values - mean
        sd, names = np.sqrt(shares @ values**2), tuple(feature.name for feature in features)
        is_indicator = np.array([f.role in ("level", "boolean") for f in features], bool)
        is_common = np.where(is_indicator, np.abs(mean - 0.5) < 0.5 - COMMON, sd > 0)
        joint = np.flatnonzero(is_common & np.array([f.role != "missing" for f in features], bool))
        # With few rows for its columns, a covariance says little, and all but gives the rows away.
        joint = joint[:MOST_JOINT]
        joint = joint if len(joint) > 1 and size >= 3 * len(joint) + 10 else joint[:0]
        values = values[:, joint]
        covariance, fractional = values.T * shares @ values, tuple(compress(names, has_fractions))
        profile = cls(names, count, mean, sd, joint, covariance, np.inf, fractional)
        if not (width := len(joint)):
            return profile
        # Where a Gaussian row would seldom lie, and beyond nearly all of these.
        gaussian = width * (size + 1) / (size - width) * fdtri(width, size - width, 1 - RARE)
        seen = np.quantile(profile.distances(values + mean[joint]), 0.998)
        return replace(profile, farthest=max(gaussian, 1.5 * seen))

    def merged(self, later: "Profile") -> "Profile":
        """Of the same columns, with more rows."""
        at = self._among(later.names)
        rows = self.rows + later.rows
        share = later.rows / rows
        step = np.where(at >= 0, later.mean[at] - self.mean, 0)
        later_sd = np.where(at >= 0, later.sd[at], self.sd)
        sd = np.sqrt((1 - share) * (self.sd**2 + share * step**2) + share * later_sd**2)
        mean, joint, covariance = self.mean + share * step, self.joint, self.covariance
        fractional = tuple(dict.fromkeys(self.fractional + later.fractional))
        farthest = self.farthest
        if np.array_equal(at[joint], later.joint):
            between = share * np.outer(step[joint], step[joint])
            covariance = (1 - share) * (covariance + between) + share * later.covariance
            farthest = max(farthest, later.farthest)
        elif share > COMMON:  # the earlier rows no longer show what is usual
            joint, covariance = joint[:0], covariance[:0, :0]
        return Profile(self.names, rows, mean, sd, joint, covariance, farthest, fractional)

    def places(self, features: Sequence[Feature]) -> np.ndarray:
        """Of `names` among the features, or −1."""
        return self._among([feature.name for feature in features])

    def _among(self, names: Sequence[str]) -> np.ndarray:
        place = {name: j for j, name in enumerate(names)}
        return np.array([place.get(name, -1) for name in self.names], int)

    def unusual(self, features: Sequence[Feature], values: np.ndarray) -> np.ndarray:
        """Whether each row's combination of values is far from the training rows."""
        columns, is_far = self.places(features)[self.joint], np.zeros(values.shape[0], bool)
        if not len(columns) or columns.min() < 0:
            return is_far
        for start in range(0, len(is_far), MOST_ROWS):
            block = as_dense(values[start : start + MOST_ROWS][:, columns])
            is_far[start : start + MOST_ROWS] = self.distances(block) > self.farthest
        return is_far

    def distances(self, values: np.ndarray) -> np.ndarray:
        whitened = (values - self.mean[self.joint]) @ self._whitener
        return np.vecdot(whitened, whitened)

    @cached_property
    def _whitener(self) -> np.ndarray:
        sd = np.sqrt(self.covariance.diagonal())
        values, vectors = np.linalg.eigh(self.covariance / np.outer(sd, sd))
        return vectors / np.sqrt(values.clip(0) + RIDGE) / sd[:, None]
