"""What every likelihood for a numeric target provides."""

import importlib
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

Array = Any  # NumPy or JAX


def special(xp: Any) -> Any:
    """The special functions that go with the array module `xp`."""
    return importlib.import_module("scipy.special" if xp is np else "jax.scipy.special")


class Family(ABC):
    """p(y | eta, scale, shape). All arguments broadcast; a family ignores those it lacks.

    `eta` is the model's output: the mean, or for counts its log, exposure included.
    Methods that take `xp` work on NumPy and JAX arrays alike.
    """

    has_scale: ClassVar[bool] = False
    shape_name: ClassVar[str | None] = None
    counts: ClassVar[bool] = False

    @abstractmethod
    def log_density(self, y: Array, eta: Array, scale: Array, shape: Array, xp: Any = np) -> Array:
        """log p(y), with every constant."""

    @abstractmethod
    def cdf(self, y: Array, eta: Array, scale: Array, shape: Array) -> Array:
        """P(Y ≤ y)."""

    @abstractmethod
    def variance(self, eta: Array, scale: Array, shape: Array) -> Array:
        """Var(y)."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, eta: Array, scale: Array, shape: Array) -> Array:
        """One draw for each element of `eta`."""

    def mean(self, eta: Array) -> Array:
        """E(y)."""
        return rate(eta) if self.counts else eta

    def slopes(self, y: Array, eta: Array, scale: Array, shape: Array) -> tuple[Array, ...]:
        """The derivatives of `log_density` by eta, log scale and shape; numeric, by default."""

        def across(by_eta: Array, by_scale: float, by_shape: Array) -> Array:
            above = self.log_density(y, eta + by_eta, scale * np.exp(by_scale), shape + by_shape)
            below = self.log_density(y, eta - by_eta, scale / np.exp(by_scale), shape - by_shape)
            return (above - below) / 2

        step = 1e-5
        return (
            across(step * scale, 0, 0) / (step * scale),
            across(0, step, 0) / step if self.has_scale else 0.0,
            across(0, 0, step * shape) / (step * shape) if self.shape_name else 0.0,
        )

    def curvature(self, y: Array, eta: Array, scale: Array, shape: Array) -> Array:
        """How much a row tells of eta: −∂²/∂eta² of `log_density`, or a positive stand-in."""
        step = 1e-3 * scale
        below, at, above = (self.log_density(y, eta + k * step, scale, shape) for k in (-1, 0, 1))
        return np.maximum(2 * at - below - above, 1e-12) / step**2

    def shape_from(self, raw: Array, xp: Any = np) -> Array:
        """The shape parameter, from the unbounded number that inference works on."""
        return xp.exp(raw)

    def shape_log_prior(self, raw: Array, xp: Any = np) -> Array:
        """The normalised log prior density of that unbounded number."""
        return -0.5 * (raw**2 + np.log(2 * np.pi))


def rate(eta: Array, xp: Any = np) -> Array:
    """exp(eta), held where counts are still exact in float64 and can be drawn."""
    return xp.exp(xp.minimum(eta, 36.0))
