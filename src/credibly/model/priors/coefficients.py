"""The prior of one term's coefficients, in numbers. Inference knows priors in this form only."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from credibly.model.priors.learnt import LearntCovariance
from credibly.model.priors.marginals import REAL, UNIT, Marginals
from credibly.model.priors.scale import HalfCauchy, HalfNormal, scale_quantile
from credibly.storage.state import stored

NEAR_ZERO = 0.003  # of a wide prior's sd


@stored("local_scales")
@dataclass(frozen=True)
class LocalScales:
    """The regularised horseshoe (Piironen & Vehtari 2017).

    In place of τ, a `shrunk` coefficient has 1/√(1/(τλ)² + 1/slab²), with its own λ ~ C⁺(1). The
    others have the sd `wide`, whatever σ is.
    """

    shrunk: np.ndarray
    slab: float | None
    wide: float


@stored("coefficient_prior")
@dataclass(frozen=True)
class CoefficientPrior:
    """w = mean + sd·σ·τ·root·z, for standard normal z.

    σ is the noise scale if the prior is `relative` and the family has one, and τ ~ `scale` is
    learnt. Each is otherwise 1. With `covariance`, z is instead N(0, Σ) in each run of as many
    coefficients as Σ has rows, and Σ is learnt; or those runs are the states of a Markov process.
    With `bounds`, w is uniform within them instead, and `mean` and `root` only tell inference where
    to start and in what units to work. The columns of `marginals` have g(z) in place of sd·σ·τ·z.
    """

    mean: np.ndarray
    root: np.ndarray  # (p,) sds, or a (p, p) square root of the covariance; 0 holds w at its mean
    relative: bool = False
    scale: HalfNormal | HalfCauchy | None = None
    local: LocalScales | None = None
    bounds: np.ndarray | None = None  # (2, p): closed, and perhaps infinite
    sd: float = 1.0  # apart from `root`, which keeps the terms in like units for inference
    covariance: LearntCovariance | None = None
    marginals: Marginals | None = None

    @classmethod
    def standard(cls, size: int, **hyperparameters: Any) -> "CoefficientPrior":
        """With the mean 0, and the identity as its root."""
        return cls(np.zeros(size), np.ones(size), **hyperparameters)

    @classmethod
    def of_marginals(
        cls,
        mean: np.ndarray,
        scale: np.ndarray,
        df: float,
        support: Any,
        wide: Any,
        words: Sequence[str],
        proper: Any = True,
    ) -> "CoefficientPrior":
        """Each is mean + scale·g(z). The search for the mode starts as near to 0 as a bound lets
        it, since the median of a wide prior can make a mean overflow."""
        free, every = scale != 0, np.ones(len(mean), int)
        scale_or_1, support = np.where(free, scale, 1), support * every
        margin = np.clip(NEAR_ZERO * wide / np.abs(scale_or_1), 1e-12, 0.5)
        start = np.clip(-mean / scale_or_1, margin, np.where(support == UNIT, 1 - margin, np.inf))
        arrays = df * every, support, start * (support != REAL), proper * every > 0
        marginals = Marginals(np.arange(len(mean)), *arrays, tuple(words))
        return cls(mean, scale, marginals=marginals.chosen(free))

    @property
    def gaussian(self) -> bool:
        """Whether it is, given its hyperparameters and but for any `bounds`."""
        return self.marginals is None or self.marginals.gaussian

    @property
    def places(self) -> np.ndarray:
        """Of the `marginals`, among the columns of `factor`."""
        kept = self.root.any(axis=0) if self.root.ndim == 2 else self.root != 0
        return np.cumsum(kept)[self.marginals.columns if self.marginals else []] - 1

    @property
    def learnt(self) -> int:
        """How many hyperparameters it has."""
        return self.covariance.size if self.covariance else int(self.scale is not None)

    @property
    def proper(self) -> bool:
        if self.marginals:
            return bool(self.marginals.proper.all())
        return self.bounds is None or bool(np.isfinite(self.bounds).all())

    @property
    def free(self) -> np.ndarray:
        """Of a uniform prior: which coefficients it does not hold fixed."""
        assert self.bounds is not None
        return self.bounds[0] < self.bounds[1]

    @property
    def bounded(self) -> bool:
        """Whether some free coefficient has a finite bound."""
        return self.bounds is not None and bool(np.isfinite(self.bounds[:, self.free]).any())

    @property
    def flat(self) -> bool:
        return self.bounds is not None and not self.bounded

    def holding(self, held: np.ndarray, value: float) -> "CoefficientPrior":
        """With another value for the `held` coefficients, whose root is 0."""
        bounds = None if self.bounds is None else np.where(held, value, self.bounds)
        return replace(self, mean=np.where(held, value, self.mean), bounds=bounds)

    def factor(self) -> Any:
        """(p, q): `root` as a matrix, without its columns of zeros. Sparse, if it is diagonal."""
        if self.root.ndim == 2:
            return self.root[:, self.root.any(axis=0)]
        kept = np.flatnonzero(self.root)
        shape = (len(self.root), len(kept))
        return sparse.csr_array((self.root[kept], (kept, np.arange(len(kept)))), shape)

    def draw(
        self, sigma: np.ndarray, outputs: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Given (size,) noise scales: (size, outputs, p) draws, and any τ of each, or the
        hyperparameters of its Σ."""
        shape = (len(sigma), outputs, len(self.mean))
        sigma = sigma if self.relative else np.ones_like(sigma)
        if self.bounds is not None:
            return rng.uniform(self.bounds[0], self.bounds[1], shape), None
        if self.covariance:
            h = np.column_stack([p.draw(len(sigma), rng) for p in self.covariance.hyperpriors])
            return self.covariance.coefficients(h, rng.standard_normal(shape)), h
        tau = scale_quantile(self.scale, rng.random(len(sigma))) if self.scale else None
        sd = (sigma if tau is None else sigma * tau)[:, None, None]
        if local := self.local:
            slab = sigma[:, None, None] * (local.slab or math.inf)
            precision = (sd * rng.standard_cauchy(shape)) ** -2 + slab**-2
            sd = np.where(local.shrunk, precision**-0.5, local.wide)
        z = self.sd * sd * (scores := rng.standard_normal(shape))
        if marginals := self.marginals:
            z[..., marginals.columns] = marginals.value(scores[..., marginals.columns])
        return self.mean + (z * self.root if self.root.ndim == 1 else z @ self.root.T), tau
