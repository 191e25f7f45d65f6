"""The exact posterior of a Gaussian linear model: a mixture over a grid of scales."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from credibly.model.families.base import NOISE
from credibly.model.terms.base import Matrix
from credibly.posterior.base import Draws, Posterior
from credibly.posterior.blocks import Blocks, tails
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.linear.left_out import ROUNDING, LeftOut
from credibly.posterior.linear.spectrum import InterceptUpdate, Nodes, RowBasis, Spectrum
from credibly.posterior.linear.thinning import PREDICTION_DRAWS
from credibly.posterior.student import StudentMixture
from credibly.runtime import require_memory
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded, MissingValue

EXPORTED = (4, 1000)  # chains and draws, for ArviZ
MARGINAL_CELLS = 2**20  # the most numbers to work with at once, where there are many coefficients
SCENARIO_DRAWS = (1000, 16_000)  # the fewest and the most


@stored("posterior/exact")
@dataclass(frozen=True)
class ExactLinear(LinearPosterior):
    spectrum: Spectrum
    nodes: Nodes
    mode_only: bool = False  # under method="map" the weights have no uncertainty

    leave_one_out = "exact"

    @property
    def width(self) -> int:
        return max(len(self.design.names), 2 * len(self.nodes.weights))

    @cached_property
    def _given(self) -> tuple[np.ndarray, np.ndarray]:
        return self.spectrum.given(self.nodes.scale, self.nodes.sigma)

    @cached_property
    def _update(self) -> InterceptUpdate:
        return self.spectrum.update(self.model, self.nodes.scale, self.nodes.sigma)

    @cached_property
    def _intercept(self) -> tuple[float, np.ndarray]:
        """The mean of the intercept, and its variance at each node, before any update."""
        if self.model.intercept is None:
            return 0.0, 0 * self.nodes.sigma
        return self.spectrum.target_mean, self.nodes.sigma**2 / self.spectrum.weight

    def combination(
        self, lead: np.ndarray | float, x: Matrix, centred: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The location and squared scale, each (rows, nodes), of lead·intercept + x·w.

        With `centred`, of lead·intercept + (x − centre)·w. `x` may be sparse.
        """
        spectrum, squared_scale = self.spectrum, self.nodes.scale**2
        shift = self.fixed.centre * centred
        if centred and not sparse.issparse(x):
            x, shift = x - shift, 0 * shift

        def times(right: np.ndarray | RowBasis) -> np.ndarray:
            return x @ right - shift @ right if shift.any() else x @ right

        (mean, variance), (intercept, intercept_variance) = self._given, self._intercept
        lead = np.reshape(lead, (-1, 1))
        rotated = times(spectrum.basis)
        loc = rotated @ mean.T + (times(spectrum.mean)[:, None] + lead * intercept)
        squares = rotated * rotated
        squared = squares @ variance.T + lead**2 * intercept_variance
        if spectrum.prior_sd is not None:
            prior = spectrum.prior_sd**2
            whole = (x * x) @ prior - 2 * x @ (shift * prior) + shift**2 @ prior
            squared += (whole - squares.sum(axis=1)).clip(0)[:, None] * squared_scale
        if self.nodes.updated:
            moved, narrowing = self._update_of(lead, x, rotated, centred=bool(shift.any()))
            loc, squared = loc + moved, (squared - narrowing).clip(0)
        return loc, squared * (not self.mode_only)

    def _update_of(
        self, lead: np.ndarray | float, x: Matrix, rotated: np.ndarray, centred: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """How the update moves `combination`'s location, and lowers its squared scale."""
        spectrum, update = self.spectrum, self._update
        direction = update.direction @ spectrum.basis
        shared = rotated @ (self._given[1] * direction).T + lead * self._intercept[1]
        if spectrum.prior_sd is not None:
            weighted = spectrum.prior_sd**2 * update.direction
            whole = self.fixed.centred_product(x, weighted) if centred else x @ weighted
            shared += (whole - rotated @ direction)[:, None] * self.nodes.scale**2
        return shared * (update.innovation / update.variance), shared * shared / update.variance

    def _student(self, loc: np.ndarray, model: np.ndarray) -> StudentMixture:
        return StudentMixture(loc, model, self.nodes.sigma**2, self.nodes.weights, self.nodes.df)

    def predictive(self, rows: Encoded) -> StudentMixture:
        loc, model = self.combination(1.0, self.fixed.matrix(rows), centred=True)
        if self.model.imputer and rows.unknowns:
            # The completions' mixture is taken as one Student-t at each node, with its moments.
            places, completed = self.model.imputer.completions(rows, None)
            each = self.combination(1.0, self.fixed.matrix(completed), centred=True)
            locs, models = (part.reshape(-1, len(places), part.shape[1]) for part in each)
            loc[places], model[places] = locs.mean(axis=0), models.mean(axis=0) + locs.var(axis=0)
            return self._student(loc, model)
        numbers, levels = self.fixed.missing_values(rows)
        for unknown in levels:
            effect, squared = self.combination(0.0, self.fixed.level_moves(unknown))
            model[unknown.rows] += (effect**2 + squared).sum(axis=0)
            if self.nodes.tau is not None and self.fixed.never_varied(unknown):
                model[unknown.rows] += self.nodes.scale**2
        if numbers:
            model += self._missing_variance(numbers)
        return self._student(loc, model)

    def _missing_variance(self, unknowns: list[MissingValue]) -> np.ndarray:
        """(rows, nodes): E[(Σⱼ zⱼ·aⱼ)²] over a row's missing j, with aⱼ one sd's effect."""
        missing = np.column_stack([unknown.rows for unknown in unknowns]) * 1.0
        moves = self.fixed.number_moves(unknowns)
        moments = [self.combination(0.0, move) for move in moves]
        variance = missing @ sum(effect**2 + squared for effect, squared in moments)
        several = np.flatnonzero(missing.sum(axis=1) > 1)
        if self.fixed.correlation is None or not len(several):
            return variance
        columns, effect = [unknown.columns[0] for unknown in unknowns], moments[0][0]
        between = self.fixed.correlation[np.ix_(columns, columns)] - np.eye(len(unknowns))
        patterns, each_node = missing[several], np.eye(len(self.nodes.weights))
        for node, covariance in enumerate(self._covariances(0.0, moves[0], each_node)):
            products = np.outer(effect[:, node], effect[:, node])
            if not self.mode_only:
                products += covariance
            variance[several, node] += np.vecdot(patterns @ (between * products), patterns)
        return variance.clip(0)

    def _covariances(
        self, lead: np.ndarray | float, x: sparse.csr_array, weightings: Iterable[np.ndarray]
    ) -> Iterator[np.ndarray]:
        """The scale matrix of lead·intercept + x·w at a node, averaged by each set of weights."""
        spectrum, nodes, rotated = self.spectrum, self.nodes, x @ self.spectrum.basis
        if spectrum.prior_sd is not None:
            outside = x @ sparse.diags_array(spectrum.prior_sd**2) @ x.T - rotated @ rotated.T
        if nodes.updated:
            observed = self._update_covariance(np.arange(len(nodes.weights)))
            shared = lead * observed[:, 0] + x @ observed[:, 1:].T
        for weights in weightings:
            used = np.flatnonzero(weights)
            shares = weights[used]
            covariance = (rotated * (shares @ self._given[1][used])) @ rotated.T
            covariance += shares @ self._intercept[1][used] * lead * np.transpose(lead)
            if spectrum.prior_sd is not None:
                covariance += shares @ nodes.scale[used] ** 2 * outside
            if nodes.updated:
                gains = shares / self._update.variance[used]
                covariance -= (shared[:, used] * gains) @ shared[:, used].T
            yield covariance

    @cached_property
    def _internal_mean(self) -> np.ndarray:
        """Of [intercept, w]."""
        spectrum, shares = self.spectrum, self.nodes.weights
        weights = spectrum.mean + spectrum.basis @ (shares @ self._given[0])
        mean = np.append(self._intercept[0], weights)
        if self.nodes.updated:
            gains = shares * self._update.innovation / self._update.variance
            mean += gains @ self._update_covariance(np.arange(len(shares)))
        return mean

    def mean(self, rows: Encoded, n_jobs: int | None) -> np.ndarray:
        if self.model.imputer and rows.unknowns:
            return super().mean(rows, n_jobs)
        intercept, weights = self._internal_mean[0], self._internal_mean[1:]

        def part(block: Encoded) -> np.ndarray:
            return intercept + self.fixed.centred_product(self.fixed.matrix(block), weights)

        return Blocks(rows, part, len(weights), n_jobs).map(lambda block, _: block)

    @cached_property
    def _reported(self) -> StudentMixture:
        """The marginal posteriors of the intercept at x = 0 and of the coefficients."""
        step = MARGINAL_CELLS // max(len(self.spectrum.singular_values), 1)
        blocks = (self.reporting[at : at + step] for at in range(0, self.reporting.shape[0], step))
        parts = [self.combination(block[:, [0]].toarray(), block[:, 1:]) for block in blocks]
        return self._student(*map(np.vstack, zip(*parts, strict=True))).expected()

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        sd = np.sqrt(self._reported.model_variance())
        return self._reported.mean()[None], sd[None] * (np.nan if self.mode_only else 1)

    def covariance(self) -> np.ndarray:
        nodes, size = self.nodes, self.reporting.shape[0]
        require_memory(32 * size**2, f"The covariance of {size:,} coefficients", "Use coef_std_.")
        if self.mode_only:
            return np.full((size, size), np.nan)
        lead, x = self.reporting[:, [0]].toarray(), self.reporting[:, 1:]
        (within,) = self._covariances(lead, x, [nodes.weights])
        np.fill_diagonal(within, within.diagonal().clip(0))  # which rounding can take below 0
        offset = self._reported.loc - self._reported.mean()[:, None]
        within = within / (1 - 2 / nodes.df) if nodes.df > 2 else np.where(within == 0, 0, np.inf)
        return within + (offset * nodes.weights) @ offset.T

    def _update_covariance(self, chosen: np.ndarray) -> np.ndarray:
        """(chosen nodes, 1 + p): the covariance of [intercept, w] with what the update observes."""
        spectrum, direction = self.spectrum, self._update.direction
        rotated = direction @ spectrum.basis
        shared = (spectrum.basis @ (self._given[1][chosen] * rotated).T).T
        if spectrum.prior_sd is not None:
            outside = spectrum.prior_sd**2 * direction - spectrum.basis @ rotated
            shared += self.nodes.scale[chosen, None] ** 2 * outside
        return np.column_stack([self._intercept[1][chosen], shared])

    def typical(self) -> LinearDraws:
        sigma = np.full((1, 1), self.nodes.weights @ self.nodes.sigma)
        return LinearDraws.of_gaussian(self.model, self._internal_mean[None, None], sigma)

    def noise_scale(self) -> float:
        return self.nodes.noise_mean()

    def summary(self, level: float) -> pd.DataFrame:
        (mean, sd), count = self.moments(), self.reporting.shape[0]
        lower, upper = (self._reported.quantile(np.full(count, q)) for q in tails(level))
        figures = np.column_stack([mean[0], sd[0], lower, upper])[self.reported]
        names, nodes = self.reported_names, self.nodes
        if self.model.learns_noise:
            noise = [nodes.noise_mean(), nodes.noise_sd(), *map(nodes.noise_quantile, tails(level))]
            figures, names = np.vstack([figures, noise]), [*names, NOISE]
        table = pd.DataFrame(figures, names, ["mean", "sd", "lower", "upper"])
        return table.assign(sd=np.nan, lower=np.nan, upper=np.nan) if self.mode_only else table

    def left_out(self, rows: Encoded, y: np.ndarray, taken: np.ndarray) -> LeftOut:
        """From each row's residual and leverage at each node. Both are summed from the parts that
        shrinkage leaves over, so that nothing cancels."""
        spectrum, nodes, fixed, u = self.spectrum, self.nodes, self.fixed, taken[:, None]
        d, intercept = spectrum.singular_values, self.model.intercept is not None
        matrix = fixed.matrix(rows)
        rotated = fixed.centred_product(matrix, spectrum.basis)
        left, z = rotated[:, d > 0] / d[d > 0], spectrum.projections[d > 0]
        fitted = intercept * spectrum.target_mean + fixed.centred_product(matrix, spectrum.mean)
        residual = (y - fitted - left @ z)[:, None]
        kept = 1 - u * (intercept / spectrum.weight + np.vecdot(left, left)[:, None])
        residual, kept = (np.where(kept > ROUNDING, part, 0) for part in (residual, kept))
        shrunk = (not spectrum.flat) / (1 + np.outer(d[d > 0], nodes.scale / nodes.sigma) ** 2)
        residual, kept = residual + (left * z) @ shrunk, kept + u * left**2 @ shrunk
        if nodes.updated:
            shift, narrowing = self._update_of(1.0, matrix, rotated, centred=True)
            residual, kept = residual - shift, kept + u * narrowing / nodes.sigma**2
        return LeftOut.of(nodes, residual, kept, u)

    def drawn(self, chains: int, length: int, rng: np.random.Generator) -> LinearDraws:
        """Independent draws."""
        spectrum, nodes, size = self.spectrum, self.nodes, chains * length
        require_memory(32 * size * len(spectrum.mean), f"{size:,} draws of the coefficients")
        node = rng.choice(len(nodes.weights), size, p=nodes.weights)
        inflation = np.ones(size)
        if math.isfinite(nodes.df):
            inflation = np.sqrt(nodes.df / rng.chisquare(nodes.df, size).clip(1e-100))
        sigma, inflation = nodes.sigma[node] * inflation, inflation[:, None] * (not self.mode_only)
        (mean, variance), (intercept, intercept_variance) = self._given, self._intercept
        u = mean[node] + inflation * np.sqrt(variance[node]) * rng.standard_normal(mean[node].shape)
        weights = spectrum.mean + (spectrum.basis @ u.T).T
        if spectrum.prior_sd is not None:
            z = rng.standard_normal(weights.shape)
            rotated = z / np.where(spectrum.prior_sd > 0, spectrum.prior_sd, 1) @ spectrum.basis
            outside = z * spectrum.prior_sd - (spectrum.basis @ rotated.T).T
            weights += inflation * nodes.scale[node, None] * outside
        intercept_sd = inflation[:, 0] * np.sqrt(intercept_variance[node])
        intercepts = intercept + intercept_sd * rng.standard_normal(size)
        joined = np.column_stack([intercepts, weights])
        if nodes.updated and (prior := self.model.intercept):
            # Matheron's rule: move each draw by the gain times what it gets wrong.
            observed = prior.mean + prior.sd * inflation[:, 0] * rng.standard_normal(size)
            miss = observed - intercepts - weights @ self._update.direction
            joined += self._update_covariance(node) * (miss / self._update.variance[node])[:, None]
        tau = None if nodes.tau is None else nodes.tau[node].reshape(chains, length)
        joined, sigma = joined.reshape(chains, length, -1), sigma.reshape(chains, length)
        return LinearDraws.of_gaussian(self.model, joined, sigma, tau)

    def _exported(self) -> LinearDraws:
        return self.drawn(*EXPORTED, np.random.default_rng(0))

    def of_draws(self) -> Posterior:
        return self._exported().of_draws()

    def for_scenarios(self) -> LinearDraws:
        size = int(np.clip(MARGINAL_CELLS // len(self._internal_mean), *SCENARIO_DRAWS))
        return self.centred_draws(1, 1 if self.mode_only else size)

    def with_few_draws(self, count: int) -> LinearDraws:
        return self.typical() if count == 1 else self.centred_draws(1, min(count, PREDICTION_DRAWS))

    def centred_draws(self, chains: int, length: int) -> LinearDraws:
        """Draws that are moved to the exact means."""
        drawn = self.drawn(chains, length, np.random.default_rng(0))
        for key, exact in self.typical().coefficients.items():
            drawn.coefficients[key] += exact - drawn.coefficients[key].mean(axis=1, keepdims=True)
        return drawn

    def exact_difference(
        self, before: Encoded, after: Encoded, weights: np.ndarray
    ) -> StudentMixture | None:
        if self.mode_only or (self.model.imputer and before.unknowns):
            return None
        columns = weights @ (self.fixed.matrix(after) - self.fixed.matrix(before))
        return self._student(*self.combination(0.0, np.reshape(columns, (1, -1)))).expected()

    def traces(self) -> dict[str, np.ndarray]:
        return self._exported().traces()

    def draws(self) -> Draws:
        return self._exported().draws()

    def sample(
        self, rows: Encoded, size: int, noise: bool, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        return self.drawn(1, size, rng).of_draws().sample(rows, size, noise, rng, n_jobs)

    def prior(self, size: int, rng: np.random.Generator) -> Posterior:
        return LinearDraws.from_prior(self.model, size, rng)
