"""The values that a family's target can take."""

import math
from dataclasses import dataclass, replace

import numpy as np

from credibly.model.parameters import IDENTITY, LOG, LOGIT, Array, Link


@dataclass(frozen=True)
class Support:
    """The whole numbers from `low` to `high` if `discrete`, and otherwise all between them."""

    rule: str  # for messages
    remedy: str = ""
    low: float = -math.inf
    high: float = math.inf
    discrete: bool = False
    link: Link = IDENTITY  # takes a continuous one onto all numbers
    zero: bool = False  # whether a continuous one also has an atom at 0

    def contains(self, y: np.ndarray) -> np.ndarray:
        if self.discrete:
            return (y >= self.low) & (y <= self.high) & np.isfinite(y) & (y == np.floor(y))
        return ((y > self.low) & (y < self.high)) | self.atoms(y)

    def atoms(self, y: np.ndarray) -> np.ndarray:
        """Where y has a probability, and not a density."""
        return self.discrete | (self.zero & (y == 0))

    def inside(self, y: Array) -> Array:
        """Where rounding has put a continuous y on a bound, the nearest number within."""
        return np.clip(y, np.nextafter(self.low, 1), np.nextafter(self.high, 0))

    def log_slope(self, y: Array) -> Array:
        """Of y against its link."""
        return sum(np.log(np.abs(y - end)) for end in (self.low, self.high) if math.isfinite(end))

    def with_zero(self) -> "Support":
        if self.discrete:
            return self
        return replace(self, rule=f"{self.rule}, or be 0", remedy=ANY_NUMBER, zero=True)


ANY_NUMBER = 'For any number, use family="gaussian" or "student_t".'
REAL = Support("A target must be finite")
POSITIVE = Support(
    "Under this family a target must be above 0",
    'For amounts that can be 0, add zeros="hurdle". For counts, use family="negative_binomial". '
    + ANY_NUMBER,
    low=0,
    link=LOG,
)
SHARES = Support(
    "Under this family a target must be above 0 and below 1",
    'For successes out of trials, use family="binomial". For shares that can be 0, add '
    'zeros="hurdle". ' + ANY_NUMBER,
    low=0,
    high=1,
    link=LOGIT,
)
COUNTS = Support(
    "A count must be a whole number, 0 or more",
    'For rates, give the counts and an exposure column. For shares use family="beta", and for '
    'amounts "gamma". ' + ANY_NUMBER,
    low=0,
    discrete=True,
)
CLASSES = Support("A class is given by its index", low=0, discrete=True)


def family_from_zero(y: np.ndarray) -> str:
    """The name of the family that suits a target with no value below 0."""
    return "negative_binomial" if COUNTS.contains(y).all() else "gamma"
