"""What a likelihood provides. It then serves every model, method, prediction and check."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from credibly.model.families.support import COUNTS, REAL, Support
from credibly.model.parameters import IDENTITY, Array, Link, Parameter
from credibly.storage.state import stored

# The values of a family's parameters, by name. They broadcast against each other and the targets.
# "eta" is the model's output: the mean, through the family's link, with any log exposure added.
Params = Mapping[str, Array]
NOISE = "noise_scale"


class Family(ABC):
    """p(y | parameters). Methods that take `xp` work on NumPy and JAX arrays alike."""

    name: ClassVar[str]
    support: ClassVar[Support] = REAL
    link: ClassVar[Link] = IDENTITY
    # Whether it has the parameter `NOISE`, σ. The model gives σ its prior, and learnt scales are
    # relative to it.
    has_noise: ClassVar[bool] = False
    shapes: ClassVar[tuple[Parameter, ...]] = ()  # its other auxiliary parameters
    single_precision: ClassVar[bool] = False  # whether float32 can be exact enough

    @abstractmethod
    def log_prob(self, y: Array, p: Params, xp: Any = np) -> Array:
        """The log density or log probability of y, with every constant."""

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        """Of `log_prob`: by eta, by log σ, and by each shape through its link. Here, numeric."""

        def by(name: str, above: Array, below: Array, step: Array) -> Array:
            ends = [self.log_prob(y, {**p, name: end}) for end in (above, below)]
            return (ends[0] - ends[1]) / (2 * step)

        step, eta, sigma = 1e-5, p["eta"], p.get(NOISE, 1.0)
        found = {"eta": by("eta", eta + step * sigma, eta - step * sigma, step * sigma)}
        if self.has_noise:
            found[NOISE] = by(NOISE, sigma * np.exp(step), sigma * np.exp(-step), step)
        for name, link in ((shape.name, shape.link) for shape in self.shapes):
            above, below = (link.inverse(link.of(p[name]) + s, np) for s in (step, -step))
            found[name] = by(name, above, below, step)
        return found

    def information(self, y: Array, p: Params) -> Array:
        """On eta: the observed Fisher information −∂²/∂eta², or a positive stand-in for it."""
        step = 1e-3 * p.get(NOISE, 1.0)
        below, at, above = (self.log_prob(y, {**p, "eta": p["eta"] + k * step}) for k in (-1, 0, 1))
        return np.maximum(2 * at - below - above, 1e-12) / step**2

    def log_likelihood(self, y: Array, p: Params, weights: np.ndarray | None) -> np.ndarray:
        """The weighted sum of `log_prob` over rows, for (points, outputs, rows) eta."""
        return sum_over_rows(self.log_prob(y, p), weights)

    def typical_eta(self, mean: Array, rows: float, exposure: Array = 1.0) -> Array:
        """For so many rows of this mean. Counts get half an event more, in case all are 0."""
        return self.link.of((mean + 0.5 * self.counts / rows) / exposure)

    @cached_property
    def contrasts(self) -> np.ndarray:
        """(outputs, free outputs): orthonormal columns that span what the data can tell of eta."""
        return np.ones((1, 1))

    @property
    def outputs(self) -> int:
        """How many values of eta a row has. Several lie along the last axis but one."""
        return len(self.contrasts)

    @property
    def counts(self) -> bool:
        return self.support is COUNTS


class Numeric(Family):
    """A family for a target that is a number."""

    @abstractmethod
    def cdf(self, y: Array, p: Params) -> Array:
        """P(Y ≤ y), for any y."""

    @abstractmethod
    def variance(self, p: Params) -> Array: ...

    @abstractmethod
    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        """One draw for each element of eta."""

    def mean(self, p: Params) -> Array:
        return self.link.inverse(p["eta"], np)

    def unit_noise_quantile(self, q: Array, shapes: Params) -> Array:
        """For a family with noise: the quantile at eta = 0 and σ = 1. Here, by bisection."""
        at, step = np.zeros(np.broadcast(q, *shapes.values()).shape), 20.0
        for _ in range(50):
            below = self.cdf(np.sinh(at), {**shapes, "eta": 0.0, NOISE: 1.0}) < q
            at, step = at + np.where(below, step, -step), step / 2
        return np.sinh(at)


FAMILIES: dict[str, Numeric] = {}
Offered = TypeVar("Offered", bound=type[Numeric])


def offered(name: str) -> Callable[[Offered], Offered]:
    """Make a family a value that `family=name` asks for, and that a model file can hold."""

    def register(cls: Offered) -> Offered:
        cls.name = name
        FAMILIES[name] = stored(f"family/{name}")(dataclass(frozen=True)(cls))()
        return cls

    return register


def family_named(name: Any) -> Numeric:
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"family must be one of {', '.join(map(repr, FAMILIES))}; got {name!r}.")
    return FAMILIES[name]


def special(xp: Any) -> Any:
    """The special functions that go with the array module `xp`."""
    return importlib.import_module("scipy.special" if xp is np else "jax.scipy.special")


def sum_over_rows(terms: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """(points,) sums in float64, of (points, 1, rows) terms."""
    terms = terms if weights is None else terms * weights
    return terms[:, 0].sum(axis=1).astype(float, copy=False)
