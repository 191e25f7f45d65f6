"""Posteriors built at the mode: the mode alone, and Laplace's Gaussian about it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from credibly.posterior.blocks import tails
from credibly.posterior.linear.draws import LinearDraws, described
from credibly.runtime import require_memory
from credibly.storage.state import stored


@stored("linear_mode")
@dataclass(frozen=True)
class LinearMode(LinearDraws):
    """One draw, which says nothing of the spread."""

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self._reported[0, 0]
        return mean, np.full_like(mean, np.nan)

    def covariance(self) -> np.ndarray:
        return np.full((self._reported.size,) * 2, np.nan)

    def summary(self, level: float) -> pd.DataFrame:
        values, names = self.parameters()
        unknown = dict.fromkeys(("sd", "lower", "upper"), np.nan)
        return pd.DataFrame({"mean": values[0, 0], **unknown}, index=names)


@stored("laplace_gaussian")
@dataclass(frozen=True)
class Gaussian:
    """Of [level, w] for each output. Its covariance is root·rootᵀ.

    With more columns than rows, the directions that the rows don't show add the prior's
    prior·priorᵀ − seen·seenᵀ to the contrasts between outputs, or to the only output.
    """

    mean: np.ndarray  # (outputs, 1 + p)
    root: np.ndarray  # (outputs, 1 + p, rank)
    prior: np.ndarray | None = None  # (p,) sds, or a (p, q) root
    seen: np.ndarray | None = None  # (p, rows)
    lean: np.ndarray | None = None  # (p,): how the level moves with those directions of w


@stored("linear_laplace")
@dataclass(frozen=True)
class LinearLaplace(LinearDraws):
    """The coefficients' moments and intervals are exact. Predictions come from the draws."""

    gaussian: Gaussian = field(kw_only=True)

    def covariance(self) -> np.ndarray:
        root = self._root.reshape(-1, self._root.shape[2])
        require_memory(24 * len(root) ** 2, f"The covariance of {len(root):,} coefficients")
        covariance = root @ root.T
        if self._unseen is not None:
            prior, seen = self._unseen
            covariance += np.kron(self._between, (prior @ prior.T).toarray() - seen @ seen.T)
        return covariance

    def summary(self, level: float) -> pd.DataFrame:
        draws, names = self.parameters()
        figures = described(draws, level)
        mean, sd = (part[:, 0 if self.priors.intercept else 1 :].ravel() for part in self.moments())
        lower, upper = (mean + sd * ndtri(q) for q in tails(level))
        for name, exact in zip(figures, (mean, sd, lower, upper), strict=True):
            figures[name][: len(mean)] = exact
        table = pd.DataFrame(figures, index=names)
        # A scale that was set by the evidence has no interval.
        tuned = np.zeros(len(names), dtype=bool)
        scalars = [name == "global_scale" for name in self.scalars]
        scalars += [True] * len(self.groups.names if self.groups else ())
        tuned[len(mean) : len(mean) + len(scalars)] = scalars
        table.loc[tuned, ["sd", "lower", "upper"]] = np.nan
        return table

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        variance = (self._root**2).sum(axis=2)
        if self._unseen is not None:
            prior, seen = self._unseen
            unseen = prior.power(2).sum(axis=1) - (seen**2).sum(axis=1)
            variance += self._between[0, 0] * unseen.clip(0)
        return (self.reporting @ self.gaussian.mean.T).T, np.sqrt(variance)

    @cached_property
    def _root(self) -> np.ndarray:
        return np.stack([self.reporting @ root for root in self.gaussian.root])

    @cached_property
    def _unseen(self) -> tuple[Any, np.ndarray] | None:
        _, _, prior, seen, lean = vars(self.gaussian).values()
        if prior is None:
            return None
        lifted = self.reporting @ sparse.vstack(
            [sparse.csr_array([lean]), sparse.eye_array(len(lean))]
        )
        root = sparse.diags_array(prior) if prior.ndim == 1 else sparse.csr_array(prior)
        return lifted @ root, lifted @ seen

    @property
    def _between(self) -> np.ndarray:
        outputs = len(self.gaussian.mean)
        return np.eye(outputs) - (outputs > 1) / outputs
