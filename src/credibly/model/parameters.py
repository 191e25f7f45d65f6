"""Links, and the auxiliary parameters of a family: those that no predictor gives."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

Array = Any  # NumPy or JAX


class Link(NamedTuple):
    """A map from a parameter's range onto all numbers, on which inference works."""

    of: Callable[[Array], Array]
    inverse: Callable[[Array, Any], Array]  # also takes the array module: NumPy or JAX's


def log_above(least: float) -> Link:
    return Link(lambda value: np.log(value - least), lambda linked, xp: least + xp.exp(linked))


IDENTITY = Link(lambda value: value, lambda linked, xp: linked)
LOG = Link(np.log, lambda linked, xp: xp.exp(linked))
LOGIT = Link(logit, lambda linked, xp: xp.exp(-xp.logaddexp(0.0, -linked)))


@dataclass(frozen=True)
class Parameter:
    name: str
    log_prior: Callable[[Array, Any], Array]  # of the linked value, normalised; takes NumPy or JAX
    prior: str  # the same in words
    link: Link = LOG
    start: float = 1.0  # through the link: where a linear model's search for the mode begins

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Linked values from the prior, by inverting its distribution function on a grid."""
        grid = np.linspace(-30, 30, 12_001)
        mass = np.cumsum(np.exp(self.log_prior(grid, np)))
        return np.interp(rng.random(size) * mass[-1], mass, grid)


def precision_like(name: str) -> Parameter:
    """One whose 1/√ is about a coefficient of variation, so its prior needs no units."""
    return Parameter(
        name, lambda v, xp: -v / 2 - xp.exp(-v / 2) - math.log(2), f"1/√{name} ~ Exponential(1)"
    )


def softplus(x: Array, xp: ModuleType) -> Array:
    """log(1 + eˣ), several times quicker than NumPy's logaddexp."""
    if xp is not np:
        return xp.logaddexp(0.0, x)
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
