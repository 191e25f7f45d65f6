"""Posteriors built at the mode: the mode alone, and Laplace's Gaussian about it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from credibly.posterior.base import described
from credibly.posterior.blocks import tails
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import require_memory
from credibly.storage.state import stored


@stored("posterior/linear_mode", thinned=None, joint_seed=None)
@dataclass(frozen=True)
class LinearMode(LinearDraws):
    """One draw, which says nothing of the uncertainty."""

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self.reported_draws[0, 0]
        return mean, np.full_like(mean, np.nan)

    def covariance(self) -> np.ndarray:
        return np.full((self.reported_draws.size,) * 2, np.nan)

    def summary(self, level: float) -> pd.DataFrame:
        values, names = self.parameters()
        return pd.DataFrame(described(values, level), index=names)


@stored("laplace_gaussian")
@dataclass(frozen=True)
class GaussianApproximation:
    """Of [intercept, w] for each output. Its covariance is root·rootᵀ.

    With more columns than rows, the directions that the rows don't show add the prior's
    prior·priorᵀ − row_space·row_spaceᵀ to the contrasts between outputs, or to the only output.
    """

    mean: np.ndarray  # (outputs, 1 + p)
    root: np.ndarray  # (outputs, 1 + p, rank)
    prior: np.ndarray | None = None  # (p,) sds, or a (p, q) root
    row_space: np.ndarray | None = None  # (p, rows)


@stored("posterior/linear_laplace", thinned=None, joint_seed=None)
@dataclass(frozen=True)
class LinearLaplace(LinearDraws):
    """The coefficients' moments and intervals are exact. Predictions come from the draws."""

    gaussian: GaussianApproximation = field(kw_only=True)

    def covariance(self) -> np.ndarray:
        root = self._root.reshape(-1, self._root.shape[2])
        require_memory(24 * len(root) ** 2, f"The covariance of {len(root):,} coefficients")
        covariance = root @ root.T
        if self._null_space is not None:
            prior, row_space = self._null_space
            covariance += np.kron(
                self._contrasts, (prior @ prior.T).toarray() - row_space @ row_space.T
            )
        return covariance

    def summary(self, level: float) -> pd.DataFrame:
        draws, names = self.parameters()
        figures = described(draws, level)
        mean, sd = (part[:, self.reported].ravel() for part in self.moments())
        lower, upper = (mean + sd * ndtri(q) for q in tails(level))
        for name, exact in zip(figures, (mean, sd, lower, upper), strict=True):
            figures[name][: len(mean)] = exact
        table = pd.DataFrame(figures, index=names)
        first = len(mean) + len(self.scalars)
        table.iloc[first : first + len(self.reported_scales), 1:] = np.nan  # set by the evidence
        return table

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        variance = (self._root**2).sum(axis=2)
        if self._null_space is not None:
            prior, row_space = self._null_space
            outside = prior.power(2).sum(axis=1) - (row_space**2).sum(axis=1)
            variance += self._contrasts[0, 0] * outside.clip(0)
        return (self.reporting @ self.gaussian.mean.T).T, np.sqrt(variance)

    @cached_property
    def _root(self) -> np.ndarray:
        return np.stack([self.reporting @ root for root in self.gaussian.root])

    @cached_property
    def _null_space(self) -> tuple[sparse.csr_array, np.ndarray] | None:
        prior, reporting = self.gaussian.prior, self.reporting[:, 1:]
        if prior is None:
            return None
        root = sparse.diags_array(prior) if prior.ndim == 1 else sparse.csr_array(prior)
        return reporting @ root, reporting @ self.gaussian.row_space

    @property
    def _contrasts(self) -> np.ndarray:
        outputs = len(self.gaussian.mean)
        return np.eye(outputs) - (outputs > 1) / outputs
