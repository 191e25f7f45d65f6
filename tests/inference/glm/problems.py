"""Small problems of every kind, for the tests of the engine."""

import numpy as np

from credibly.inference.glm.coordinates import Arrays
from credibly.inference.glm.problem import Problem
from credibly.model.linear.prior import LinearPrior
from credibly.model.linear.scales import Scales
from credibly.model.priors import InverseGamma, Normal

# name: family, classes, the levels of each grouping, columns
KINDS = {
    "logistic": (None, 2, (), 2),
    "wide logistic": (None, 2, (), 14),
    "grouped softmax": (None, 3, (3,), 2),
    "crossed gaussian": ("gaussian", 0, (2, 4), 2),
    "student_t": ("student_t", 0, (), 2),
    "grouped poisson": ("poisson", 0, (3,), 1),
    "negative_binomial": ("negative_binomial", 0, (), 1),
}


def make(kind, rng, count=10):
    """A problem with proper priors that owe nothing to y, and rows for it."""
    family, classes, levels, width = KINDS[kind]
    noisy, ones = family in ("gaussian", "student_t"), np.ones(width)
    names = tuple(f"x{j}" for j in range(width))
    scales = Scales(names, names, ones > 0, 0.1 * ones, ones, 4 * ones, 0.0, 1.0, noisy)
    noise = InverseGamma(3, 2) if noisy else None
    priors = LinearPrior.of(scales, None, Normal(0.3, 1), True, noise)
    matrix = rng.normal(size=(count, width))
    y = rng.integers(0, classes or 5, count).astype(int if classes else float)
    groups = tuple(rng.integers(0, size, count) for size in levels)
    problem = Problem(priors, family, classes, levels, count, wide_matrix=matrix)
    return problem, Arrays(matrix, y, None, np.zeros(count), groups)
