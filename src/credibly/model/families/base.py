"""What a likelihood provides. It then serves every model, method, prediction and check."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from credibly.model.families.support import COUNTS, REAL, Support
from credibly.model.parameters import IDENTITY, LOG, LOGIT, Array, Link, Parameter
from credibly.storage.state import stored

# The values of a family's parameters, by name. They broadcast against each other and the targets.
# "eta" is the model's output: the mean, through the family's link, with any log exposure added.
Params = Mapping[str, Array]
# Beside them stands what is known of each row, such as its trials.
NOISE = "noise_scale"
LEAST_TAIL = 1e-280  # below which a probability is about to underflow
MOST_CORRELATION = 0.95
LARGEST = 150.0  # log of a mean, whose square can still be summed


class Family(ABC):
    """p(y | parameters). Methods that take `xp` work on NumPy and JAX arrays alike."""

    name: str
    support: Support = REAL
    link: Link = IDENTITY
    other_links: tuple[str, ...] = ()  # that `link=` may name
    takes: str = "a number"  # what its target is, for a reader who is no statistician
    # Whether it has the parameter `NOISE`, σ. The model gives σ its prior, and learnt scales are
    # relative to it.
    has_noise: bool = False
    shapes: tuple[Parameter, ...] = ()  # its other parameters, which must have no units
    precision: str | None = None  # the shape whose inverse is the dispersion, for `noise ~`
    power: float = 0.0  # of that shape, to which the information on eta is about in proportion
    has_trials: bool = False
    has_thresholds: bool = False  # which a summary shows in place of the intercept
    # Whether those are orthogonal to eta (Cox & Reid 1987). Inference then has less to do.
    orthogonal: bool = False
    single_precision: bool = False  # whether float32 can be exact enough
    horizon: Any = None  # the `Horizon` of a time until an event

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy is made anew from its fields, since links and supports are known by identity."""
        return type(self), tuple(getattr(self, f.name) for f in fields(self))  # type: ignore[arg-type]

    @abstractmethod
    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        """The log density or log probability of y, with every constant."""

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        """Of `log_prob`: by eta, by log σ, and by each shape through its link. Here, numeric."""
        return self.differences(partial(self.log_prob, y), p)

    def information(self, y: Array, p: Params) -> Array:
        """On eta: the Fisher information −∂²/∂eta², observed or expected. It is never negative."""
        return self.curvature(partial(self.log_prob, y), p)

    def joint_information(self, y: Array, p: Params, names: Sequence[str]) -> np.ndarray:
        """(k, k, …): on eta, and then on the parameters `names`, through their links.

        A row's observed information is seldom positive definite, so its cross terms are cut back.
        """
        on_eta, size, step = self.information(y, p), 1 + len(names), 1e-3
        joint = np.empty((size, size, *np.broadcast(y, p["eta"]).shape))
        joint[0, 0] = on_eta
        for j, name in enumerate(names, 1):
            above, below = (self.gradient(y, self.nudged(p, name, s)) for s in (step, -step))
            for k, other in enumerate(("eta", *names[:j])):
                joint[j, k] = joint[k, j] = (below[other] - above[other]) / (2 * step)
        diagonal = joint[range(size), range(size)].clip(0)
        sd = np.sqrt(diagonal.clip(1e-150))
        joint[range(size), range(size)] = 0
        excess = np.maximum(np.abs(joint / sd / sd[:, None]).sum(axis=0) / MOST_CORRELATION, 1)
        joint /= np.maximum(excess, excess[:, None])
        joint[range(size), range(size)] = diagonal
        return joint

    def differences(self, function: Callable[[Params], Array], p: Params) -> dict[str, Array]:
        """The `gradient` of any function of the parameters."""
        gradient = {}
        for name in self.links:
            step = 1e-5 * (p.get(NOISE, 1.0) if name == "eta" else 1.0)
            above, below = (function(self.nudged(p, name, s)) for s in (step, -step))
            gradient[name] = (above - below) / (2 * step)
        return gradient

    def curvature(self, function: Callable[[Params], Array], p: Params) -> Array:
        """The `information` of any function of the parameters."""
        step = 1e-3 * p.get(NOISE, 1.0)
        below, at, above = (function(self.nudged(p, "eta", k * step)) for k in (-1, 0, 1))
        return np.maximum(2 * at - below - above, 1e-15) / step**2

    def nudged(self, p: Params, name: str, step: Array) -> Params:
        link = self.links[name]
        return {**p, name: link.inverse(link.of(p[name]) + step, np)}

    @property
    def links(self) -> dict[str, Link]:
        """Of each parameter."""
        noise = {NOISE: LOG} if self.has_noise else {}
        return {"eta": IDENTITY} | noise | {shape.name: shape.link for shape in self.shapes}

    def log_likelihood(self, y: Array, p: Params, weights: np.ndarray | None) -> np.ndarray:
        """The weighted sum of `log_prob` over rows, for (points, outputs, rows) eta."""
        return sum_over_rows(self.log_prob(y, p), weights)

    def reported(self, auxiliary: Params, intercept: Array) -> dict[str, Array]:
        """The rows that a summary makes of draws of the auxiliary parameters."""
        return dict(auxiliary)

    def typical_eta(self, mean: Array, rows: float, exposure: Array = 1.0) -> Array:
        """For so many rows of this mean. Counts get half an event more, in case all are 0."""
        return self.link.of((mean + 0.5 * self.counts / rows) / exposure)

    @cached_property
    def contrasts(self) -> np.ndarray:
        """(outputs, free outputs): orthonormal columns that span what the data can tell of eta."""
        return np.ones((1, 1))

    @cached_property
    def meaning(self) -> str:
        """Of eta, in words that hold the target's name."""
        meanings = {LOG: "the log of expected {}", LOGIT: "the log-odds of expected {}"}
        return meanings.get(self.link, "{}")

    @property
    def outputs(self) -> int:
        """How many values of eta a row has. Several lie along the last axis but one."""
        return len(self.contrasts)

    @property
    def counts(self) -> bool:
        return self.support is COUNTS

    @property
    def is_restricted(self) -> bool:
        """Whether its mean is one within its `horizon`."""
        return self.horizon is not None and self.horizon.measure is not None

    def within(self, until: float, measure: str | None) -> "Family":
        """One that has a `horizon`, with another."""
        raise NotImplementedError

    @property
    def usual(self) -> "Family":
        """The same under its usual link, on whose scale σ is."""
        return self

    def usual_eta(self, eta: Array) -> Array:
        return eta

    @property
    def noise_on_eta(self) -> bool:
        """Whether it has a σ in the units of eta, to which priors can be relative."""
        return self.has_noise and self.usual is self

    @property
    def in_target_units(self) -> bool:
        """Whether eta is."""
        return self.link is IDENTITY

    @property
    def mean_is_eta(self) -> bool:
        """If so, the mean of a sum of terms is the sum of their means."""
        return False

    @property
    def grows_exponentially(self) -> bool:
        """Whether the mean does so with eta."""
        return LOG in (self.link, self.support.link)


class Numeric(Family):
    """A family for a target that is a number."""

    @abstractmethod
    def cdf(self, y: Array, p: Params) -> Array:
        """P(Y ≤ y), for any y."""

    def sf(self, y: Array, p: Params) -> Array:
        """P(Y > y). Written out, it keeps its digits in the tail, as censored rows need."""
        return 1 - self.cdf(y, p)

    def log_tail(self, y: Array, p: Params, side: int) -> Array:
        """log P(Y ≥ y) if `side` is 1, and log P(Y ≤ y) if it is −1."""
        tail = self.sf(y - self.support.discrete, p) if side > 0 else self.cdf(y, p)
        with np.errstate(all="ignore"):
            if not (lost := tail < LEAST_TAIL).any():
                return np.log(tail)
            return np.where(lost, self._far_tail(y, p, side), np.log(tail))

    def log_zero(self, p: Params, xp: ModuleType = np) -> Array:
        """For counts: log P(Y = 0)."""
        return self.log_prob(xp.zeros(()), p, xp)

    def tail_gradient(self, y: Array, p: Params, side: int) -> dict[str, Array]:
        return self.differences(lambda at: self.log_tail(y, at, side), p)

    def tail_information(self, y: Array, p: Params, side: int) -> Array:
        return self.curvature(lambda at: self.log_tail(y, at, side), p)

    def _far_tail(self, y: Array, p: Params, side: int) -> Array:
        """So far out, the density falls all but exponentially, which gives Mills's ratio."""
        support, here = self.support, self.log_prob(y, p)
        if support.discrete:
            fall = np.where(y + side < 0, -np.inf, self.log_prob(y + side, p) - here)
            return here - np.log(-np.expm1(fall))
        z = support.link.of(y)
        step = 1e-4 * p.get(NOISE, 1.0) + 1e-8 * np.abs(z)
        ends = (support.link.inverse(z + k * step, np) for k in (-1, 1))
        below, above = (self.log_prob(end, p) + support.log_slope(end) for end in ends)
        return here + support.log_slope(y) - np.log(np.abs(above - below) / (2 * step))

    @abstractmethod
    def variance(self, p: Params) -> Array: ...

    @abstractmethod
    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        """One draw for each element of eta."""

    def mean(self, p: Params) -> Array:
        eta = p["eta"] if self.in_target_units else np.minimum(p["eta"], LARGEST)
        return self.link.inverse(eta, np)

    @property
    def mean_is_eta(self) -> bool:
        return self.in_target_units and type(self).mean is Numeric.mean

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


def special(xp: ModuleType) -> Any:
    """The special functions that go with the array module `xp`."""
    return importlib.import_module("scipy.special" if xp is np else "jax.scipy.special")


def sum_over_rows(terms: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """(points,) sums in float64, of (points, 1, rows) terms."""
    terms = terms if weights is None else terms * weights
    return terms[:, 0].sum(axis=1).astype(float, copy=False)
