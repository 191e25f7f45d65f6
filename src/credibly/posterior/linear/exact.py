"""The exact posterior of a Gaussian linear model: a mixture over a grid of scales."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaincc, gammainccinv, poch

from credibly.posterior.base import Draws, Posterior
from credibly.posterior.blocks import Blocks, tails
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.linear.spectrum import Nodes, Spectrum, Tie
from credibly.posterior.student import StudentMixture
from credibly.runtime import require_memory
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded, Gap

EXPORTED = (4, 1000)  # chains and draws, for ArviZ
MARGINAL_CELLS = 2**20


@stored("exact_linear")
@dataclass(frozen=True)
class ExactLinear(LinearPosterior):
    spectrum: Spectrum
    nodes: Nodes
    mode_only: bool = False  # under method="map" the weights have no spread

    @property
    def width(self) -> int:
        return max(len(self.design.names), 2 * len(self.nodes.weights))

    @cached_property
    def _given(self) -> tuple[np.ndarray, np.ndarray]:
        return self.spectrum.given(self.nodes.scale, self.nodes.sigma)

    @cached_property
    def _tie(self) -> Tie:
        return self.spectrum.tie(self.priors, self.nodes.scale, self.nodes.sigma)

    @cached_property
    def _level(self) -> tuple[float, np.ndarray]:
        """The mean of the level, and its variance at each node, before any tie."""
        if self.priors.intercept is None:
            return 0.0, 0 * self.nodes.sigma
        return self.spectrum.level, self.nodes.sigma**2 / self.spectrum.weight

    def combination(
        self, lead: Any, x: Any, centred: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The location and squared scale, each (rows, nodes), of lead·level + x·w.

        With `centred`, of lead·level + (x − centre)·w. `x` may be sparse.
        """
        spectrum, squared_scale = self.spectrum, self.nodes.scale**2
        shift = self.priors.scales.centre * centred
        if centred and not sparse.issparse(x):
            x, shift = x - shift, 0 * shift

        def times(right: Any) -> np.ndarray:
            return x @ right - shift @ right if shift.any() else x @ right

        (mean, variance), (level, level_variance) = self._given, self._level
        lead = np.reshape(lead, (-1, 1))
        turned = times(spectrum.basis)
        loc = turned @ mean.T + (times(spectrum.mean)[:, None] + lead * level)
        squares = turned * turned
        spread = squares @ variance.T + lead**2 * level_variance
        if spectrum.unseen is not None:
            prior = spectrum.unseen**2
            whole = (x * x) @ prior - 2 * x @ (shift * prior) + shift**2 @ prior
            spread += (whole - squares.sum(axis=1)).clip(0)[:, None] * squared_scale
        if self.nodes.tied:
            moved, narrowing = self.tie_effect(lead, x, turned, centred=bool(shift.any()))
            loc, spread = loc + moved, (spread - narrowing).clip(0)
        return loc, spread * (not self.mode_only)

    def tie_effect(
        self, lead: Any, x: Any, turned: np.ndarray, centred: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """How the tie moves `combination`'s location, and what it takes from its squared scale."""
        spectrum, tie = self.spectrum, self._tie
        along = tie.along @ spectrum.basis
        shared = turned @ (self._given[1] * along).T + lead * self._level[1]
        if spectrum.unseen is not None:
            pulled = spectrum.unseen**2 * tie.along
            whole = self.centred_product(x, pulled) if centred else x @ pulled
            shared += (whole - turned @ along)[:, None] * self.nodes.scale**2
        return shared * (tie.surprise / tie.variance), shared * shared / tie.variance

    def _student(self, loc: np.ndarray, model: np.ndarray) -> StudentMixture:
        return StudentMixture(loc, model, self.nodes.sigma**2, self.nodes.weights, self.nodes.df)

    def mixture(self, rows: Encoded) -> StudentMixture:
        loc, model = self.combination(1.0, self.design.matrix(rows.values), centred=True)
        (numbers, levels), scales = self.unknowns(rows), self.priors.scales
        for gap in levels:
            effect, spread = self.combination(0.0, self.design.level_moves(gap, scales))
            model[gap.rows] += (effect**2 + spread).sum(axis=0)
            if self.nodes.tau is not None and self.never_varied(gap):
                model[gap.rows] += self.nodes.scale**2
        if numbers:
            model += self._missing_variance(numbers)
        return self._student(loc, model)

    def _missing_variance(self, gaps: list[Gap]) -> np.ndarray:
        """(rows, nodes): E[(Σⱼ zⱼ·aⱼ)²] over a row's missing j, with aⱼ one sd's effect."""
        missing, scales = np.column_stack([gap.rows for gap in gaps]) * 1.0, self.priors.scales
        moves = self.design.number_moves(gaps, scales)
        moments = [self.combination(0.0, own) for own in moves]
        variance = missing @ sum(effect**2 + spread for effect, spread in moments)
        several = np.flatnonzero(missing.sum(axis=1) > 1)
        if scales.correlation is None or not len(several):
            return variance
        columns, effect = [gap.columns[0] for gap in gaps], moments[0][0]
        between = scales.correlation[np.ix_(columns, columns)] - np.eye(len(gaps))
        for node, covariance in enumerate(self._covariances(moves[0])):
            products = np.outer(effect[:, node], effect[:, node]) + covariance * (
                not self.mode_only
            )
            variance[several, node] += np.vecdot(
                missing[several] @ (between * products), missing[several]
            )
        return variance.clip(0)

    def _covariances(self, x: Any) -> Iterator[np.ndarray]:
        """Of x·w at each node, for a sparse x."""
        spectrum, nodes = self.spectrum, self.nodes
        turned = x @ spectrum.basis
        outside, shared = 0.0, np.zeros((len(nodes.weights), x.shape[0]))
        if spectrum.unseen is not None:
            outside = (
                x @ sparse.diags_array(spectrum.unseen**2) @ x.T
            ).toarray() - turned @ turned.T
        if nodes.tied:
            shared = (
                x @ self._tie_covariance(np.arange(len(shared)))[:, 1:].T / self._tie.variance**0.5
            ).T
        for variance, scale, tie in zip(self._given[1], nodes.scale, shared, strict=True):
            yield (turned * variance) @ turned.T + scale**2 * outside - np.outer(tie, tie)

    @cached_property
    def _internal_mean(self) -> np.ndarray:
        """Of [level, w]."""
        spectrum, shares = self.spectrum, self.nodes.weights
        mean = np.append(self._level[0], spectrum.mean + spectrum.basis @ (shares @ self._given[0]))
        if self.nodes.tied:
            gains = shares * self._tie.surprise / self._tie.variance
            mean += gains @ self._tie_covariance(np.arange(len(shares)))
        return mean

    def mean(self, rows: Encoded, n_jobs: int | None) -> np.ndarray:
        level, weights = self._internal_mean[0], self._internal_mean[1:]

        def part(block: Encoded) -> np.ndarray:
            return level + self.centred_product(self.design.matrix(block.values), weights)

        return Blocks(rows, part, len(weights), n_jobs).map(lambda block, _: block)

    def _marginals(self, combinations: sparse.csr_array) -> StudentMixture:
        step = MARGINAL_CELLS // max(len(self.spectrum.strength), 1)
        blocks = (combinations[at : at + step] for at in range(0, combinations.shape[0], step))
        parts = [self.combination(block[:, [0]].toarray(), block[:, 1:]) for block in blocks]
        return self._student(*map(np.vstack, zip(*parts, strict=True))).expected()

    @cached_property
    def _reported(self) -> StudentMixture:
        return self._marginals(self.reporting)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        sd = np.sqrt(self._reported.model_variance())
        return self._reported.mean()[None], sd[None] * (np.nan if self.mode_only else 1)

    def covariance(self) -> np.ndarray:
        spectrum, nodes, size = self.spectrum, self.nodes, self.reporting.shape[0]
        require_memory(32 * size**2, f"The covariance of {size:,} coefficients", "Use coef_std_.")
        if self.mode_only:
            return np.full((size, size), np.nan)
        lead, x = self.reporting[:, [0]].toarray(), self.reporting[:, 1:]
        turned, variance, level_variance = x @ spectrum.basis, self._given[1], self._level[1]
        within = (turned * (nodes.weights @ variance)) @ turned.T
        within += (nodes.weights @ level_variance) * lead * lead.T
        if spectrum.unseen is not None:
            prior = sparse.diags_array(spectrum.unseen**2)
            within += nodes.weights @ nodes.scale**2 * (x @ prior @ x.T - turned @ turned.T)
        if nodes.tied:
            shared = self.reporting @ self._tie_covariance(np.arange(len(nodes.weights))).T
            within -= (shared * (nodes.weights / self._tie.variance)) @ shared.T
        offset = self._reported.loc - self._reported.mean()[:, None]
        within = within / (1 - 2 / nodes.df) if nodes.df > 2 else np.where(within == 0, 0, np.inf)
        return within + (offset * nodes.weights) @ offset.T

    def _tie_covariance(self, chosen: np.ndarray) -> np.ndarray:
        """(chosen nodes, 1 + p): the covariance of [level, w] with what the tie observes."""
        spectrum, along = self.spectrum, self._tie.along
        turned = along @ spectrum.basis
        shared = (spectrum.basis @ (self._given[1][chosen] * turned).T).T
        if spectrum.unseen is not None:
            outside = spectrum.unseen**2 * along - spectrum.basis @ turned
            shared += self.nodes.scale[chosen, None] ** 2 * outside
        return np.column_stack([self._level[1][chosen], shared])

    def noise_scale(self) -> float:
        df, typical = self.nodes.df, float(self.nodes.weights @ self.nodes.sigma)
        if math.isinf(df):
            return typical
        # With one degree of freedom or fewer, σ has no mean.
        return typical * math.sqrt(df / 2) / float(poch((df - 1) / 2, 0.5)) if df > 1 else math.inf

    def summary(self, level: float) -> pd.DataFrame:
        (mean, sd), count = self.moments(), self.reporting.shape[0]
        lower, upper = (self._reported.quantile(np.full(count, q)) for q in tails(level))
        figures = np.column_stack([mean[0], sd[0], lower, upper])
        names = self.reported_names
        if not isinstance(self.priors.noise, float):
            figures, names = np.vstack([figures, self._noise_row(level)]), [*names, "noise_scale"]
        if self.mode_only:
            figures[:, 1:] = np.nan
        table = pd.DataFrame(figures, names, ["mean", "sd", "lower", "upper"])
        return table if self.priors.intercept else table.iloc[1:]

    def _noise_row(self, level: float) -> list[float]:
        nodes, mean = self.nodes, self.noise_scale()
        square = nodes.weights @ nodes.sigma**2 / (1 - 2 / nodes.df) if nodes.df > 2 else math.inf
        sd = math.sqrt(max(square - mean**2, 0)) if nodes.df > 2 else math.inf
        return [mean, sd, *(self._noise_quantile(q) for q in tails(level))]

    def _noise_quantile(self, q: float) -> float:
        nodes, half = self.nodes, self.nodes.df / 2
        if math.isinf(half):
            order = np.argsort(nodes.sigma)
            reached = np.cumsum(nodes.weights[order]) - nodes.weights[order] / 2
            return float(np.interp(q, reached, nodes.sigma[order]))
        with np.errstate(divide="ignore", over="ignore"):
            each = nodes.sigma * np.sqrt(half / gammainccinv(half, q))
        low, high = each.min(), each.max()
        for _ in range(60 if np.isfinite(high) else 0):
            middle = math.sqrt(low) * math.sqrt(high)
            below = nodes.weights @ gammaincc(half, half * (nodes.sigma / middle) ** 2) < q
            low, high = (middle, high) if below else (low, middle)
        return float(high)

    def drawn(self, chains: int, length: int, rng: np.random.Generator) -> LinearDraws:
        """Independent draws."""
        spectrum, nodes, size = self.spectrum, self.nodes, chains * length
        require_memory(32 * size * len(spectrum.mean), f"{size:,} draws of the coefficients")
        node = rng.choice(len(nodes.weights), size, p=nodes.weights)
        stretch = np.ones(size)
        if math.isfinite(nodes.df):
            stretch = np.sqrt(nodes.df / rng.chisquare(nodes.df, size).clip(1e-100))
        sigma, stretch = nodes.sigma[node] * stretch, stretch[:, None] * (not self.mode_only)
        (mean, variance), (level, level_variance) = self._given, self._level
        u = mean[node] + stretch * np.sqrt(variance[node]) * rng.standard_normal(mean[node].shape)
        weights = spectrum.mean + (spectrum.basis @ u.T).T
        if spectrum.unseen is not None:
            z = rng.standard_normal(weights.shape)
            turned = z / np.where(spectrum.unseen > 0, spectrum.unseen, 1) @ spectrum.basis
            outside = z * spectrum.unseen - (spectrum.basis @ turned.T).T
            weights += stretch * nodes.scale[node, None] * outside
        levels = level + stretch[:, 0] * np.sqrt(level_variance[node]) * rng.standard_normal(size)
        joined = np.column_stack([levels, weights])
        if nodes.tied and (intercept := self.priors.intercept):
            # Matheron's rule: move each draw by the gain times what it gets wrong.
            seen = intercept.mean + intercept.scale * stretch[:, 0] * rng.standard_normal(size)
            miss = (seen - levels - weights @ self._tie.along) / self._tie.variance[node]
            joined += self._tie_covariance(node) * miss[:, None]
        scalars = {"noise_scale": sigma.reshape(chains, length)}
        if nodes.tau is not None:
            scalars["global_scale"] = nodes.tau[node].reshape(chains, length)
        joined = joined.reshape(chains, length, 1, -1)
        return LinearDraws(
            self.design, self.priors, "gaussian", joined[..., 0], joined[..., 1:], scalars
        )

    def _exported(self) -> LinearDraws:
        return self.drawn(*EXPORTED, np.random.default_rng(0))

    def of_draws(self) -> Posterior:
        return self._exported().of_draws()

    def draws(self) -> Draws:
        return self._exported().draws()

    def sample(
        self, rows: Encoded, size: int, noise: bool, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        return self.drawn(1, size, rng).of_draws().sample(rows, size, noise, rng, n_jobs)

    def prior(self, size: int, rng: np.random.Generator) -> Posterior:
        return LinearDraws.from_prior(self.design, self.priors, "gaussian", 1, size, rng).of_draws()
