"""The values that a family's target can take."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Support:
    """The whole numbers from `low` to `high` if `discrete`, and otherwise all between them."""

    rule: str  # for messages
    remedy: str = ""
    low: float = -math.inf
    high: float = math.inf
    discrete: bool = False

    def contains(self, y: np.ndarray) -> np.ndarray:
        if self.discrete:
            return (y >= self.low) & (y <= self.high) & np.isfinite(y) & (y == np.floor(y))
        return (y > self.low) & (y < self.high)


REAL = Support("A target must be finite")
POSITIVE = Support(
    "Under this family a target must be above 0",
    'For counts use family="negative_binomial", and for any number "gaussian" or "student_t".',
    low=0,
)
COUNTS = Support(
    "A count must be a whole number, 0 or more",
    "For rates, give the counts and an exposure column.",
    low=0,
    discrete=True,
)
CLASSES = Support("A class is given by its index", low=0, discrete=True)
