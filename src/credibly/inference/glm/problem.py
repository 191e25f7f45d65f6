"""A linear model as a log posterior of points, and those points as a posterior."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np

from credibly.errors import DataError
from credibly.inference.glm.coordinates import Coordinates
from credibly.inference.glm.latent import Hyperparameter, Latent, PriorBlock
from credibly.inference.glm.likelihood import Likelihood
from credibly.inference.glm.mode import COLLINEAR
from credibly.model.linear import ImproperError, LinearModel
from credibly.model.moments import Moments
from credibly.model.parameters import Parameter
from credibly.model.priors import Flat, ScalePrior
from credibly.model.priors.scale import log_scale_log_density
from credibly.model.terms.base import Matrix, Straightening, Term
from credibly.posterior.linear.draws import LinearDraws

# The least σ, as a share of the target's MAD, at which float64 can still factor the Hessian.
NOISE_FLOOR = 1e-10
GROUPED_NOISE_FLOOR = 1e-6
SCALE_START = math.log(0.5)


@dataclass(frozen=True)
class Problem:
    model: LinearModel  # with terms that are independent a priori
    weight: float  # the number of rows
    noise_start: float = 1.0
    wide_matrix: Matrix = None  # that of the fixed effects, if its rows are to span the coordinates

    @classmethod
    def of(cls, model: LinearModel, moments: Moments, wide_matrix: Matrix = None) -> "Problem":
        mad = moments.target_mad * model.family.usual.in_target_units  # outliers don't move it
        start = mad or model.noise_size or model.target_scale
        return cls(model.with_independent_terms(), moments.weight, start, wide_matrix)

    @cached_property
    def coordinates(self) -> Coordinates:
        coordinates, prior = Coordinates.of(self.model), self.model.fixed.prior
        if self.model.bounded:
            raise ValueError(
                'Bounds on the intercept need family="gaussian" and only fixed effects. Here, use '
                "Normal(mean, scale) to keep it near a range."
            )
        if not self.model.gaussian and self.model.family.outputs > 1:
            raise ValueError(
                "With more than two unordered classes, only the differences between the classes' "
                "coefficients mean anything, so their prior must be Gaussian."
            )
        if prior.flat and (prior.free.sum() > self.weight or not prior.root[prior.free].all()):
            raise ImproperError(COLLINEAR)
        if self.wide_matrix is not None and not prior.flat:
            coordinates = coordinates.in_row_space(self.wide_matrix)
        if not coordinates.columns:
            raise ValueError("Nothing is left to learn: every weight is fixed. Fit an intercept.")
        return coordinates

    @property
    def likelihood(self) -> Likelihood:
        return self.coordinates.likelihood

    @property
    def reported(self) -> int:
        """About how many parameters a posterior reports."""
        return sum(len(term.labels) for term in self.model.terms) * self.model.family.outputs

    @property
    def noise_floor(self) -> float:
        return self.noise_start * (GROUPED_NOISE_FLOOR if self.model.others else NOISE_FLOOR)

    @cached_property
    def scaled_terms(self) -> list[Term]:
        """Those that learn a scale or a covariance, in the order of the hyperparameters."""
        return [term for term in self.model.terms if term.prior.learnt and term.prior.root.any()]

    @cached_property
    def places(self) -> dict[str, int]:
        """Of the first hyperparameter of each of those, by its key."""
        places, place = {}, len(self.likelihood.links)
        for term in self.scaled_terms:
            places[term.key], place = place, place + term.prior.learnt
        return places

    @cached_property
    def latent(self) -> Latent:
        coordinates, outputs = self.coordinates, self.likelihood.outputs
        hyperparameters, blocks = self._auxiliary(), []
        for term in self.scaled_terms:
            hyperparameters += self._hyperparameters(term)
        for term, span, *_ in coordinates.placements:
            blocks += self._blocks(term, slice(span.start * outputs, span.stop * outputs))
        latent = Latent(
            tuple(blocks),
            tuple(hyperparameters),
            auxiliary=len(self.likelihood.links),
            outputs=outputs,
            lead=outputs * coordinates.lead,
            lead_width=outputs * max(sum(term.block_size for term in coordinates.leading), 1),
            first_theta=coordinates.start(),
            band_order=coordinates.band_order,
            straightening=self._straightening(),
        )
        self._refuse_too_few_rows(int(latent.flat.sum()))
        return latent

    def _blocks(self, term: Term, span: slice) -> list[PriorBlock]:
        prior, place = term.prior, self.places.get(term.key)
        if prior.covariance:
            return [PriorBlock(span, covariance=(prior.covariance, self.places[term.key]))]
        log_sd = math.inf if prior.flat else math.log(prior.sd)
        if place is None and prior.relative:
            log_sd += math.log(self.model.known_noise)
            place = 0 if self.model.learns_noise else None
        # Coefficients with priors of their own owe nothing to the term's scale.
        columns = np.arange(span.stop - span.start) // self.likelihood.outputs
        is_apart = np.isin(columns, prior.places) & (place is not None or bool(log_sd))
        blocks, first = [], span.start
        for apart, run in groupby(is_apart):
            part = slice(first, first := first + len(list(run)))
            blocks.append(PriorBlock(part) if apart else PriorBlock(part, log_sd, place))
        return blocks

    def _straightening(self) -> Straightening:
        """That of the first term in eta whose scales can stand in for the noise."""
        power = self.likelihood.power
        terms = [term for term in self.scaled_terms if power and not term.predictor]
        each = (term.straightening(self.places[term.key], self.weight, power) for term in terms)
        return next(filter(None, each), Straightening())

    def _hyperparameters(self, term: Term) -> list[Hyperparameter]:
        prior, model = term.prior, self.model
        if covariance := prior.covariance:
            each = enumerate(zip(covariance.log_densities, covariance.starts, strict=True))
            return [Hyperparameter(*both, is_log_sd=j in covariance.log_sds) for j, both in each]
        assert prior.scale is not None
        shift = math.log(model.known_noise) if prior.relative else 0.0
        relative = prior.relative and model.learns_noise
        size = shift if prior.relative else math.log(min(prior.scale.scale, model.target_scale))
        start = SCALE_START + (math.log(self.noise_start) if relative else size)
        log_density = partial(_log_scale_prior, prior.scale, shift)
        return [Hyperparameter(log_density, start, relative, is_log_sd=True)]

    def posterior(
        self,
        points: np.ndarray,
        rng: np.random.Generator | None,
        kind: type[LinearDraws] = LinearDraws,
        **more: Any,
    ) -> LinearDraws:
        """Of (chain, draw, dimension) points. `rng` draws what the rows leave to the prior."""
        lead, size = points.shape[:2], self.latent.size
        theta, hyper = points[..., :size].reshape(-1, size), points[..., size:]
        null_space, row_space = None, self.coordinates.fixed.row_space
        if rng is not None and row_space is not None:
            null_space = rng.standard_normal((len(theta), self.likelihood.outputs, len(row_space)))
            # So that they add no Monte Carlo error to the means.
            null_space -= null_space.mean(axis=0) * (len(theta) > 100)
            null_space *= self.fixed_sd(hyper).reshape(-1, 1, 1)
        flat = self.coordinates.coefficients(theta, null_space)
        coefficients = {key: v.reshape(*lead, *v.shape[1:]) for key, v in flat.items()}
        auxiliary = {k: np.full(lead, v) for k, v in self.likelihood.named(hyper).items()}
        scales = {}
        for term, j in zip(self.scaled_terms, self.places.values(), strict=True):
            if term.prior.covariance:
                scales[term.key] = hyper[..., j : j + term.prior.learnt]
            else:
                scales[term.key] = np.exp(hyper[..., j]) / self.model.unit_of(term, auxiliary)
        return kind(self.model, coefficients, auxiliary, scales, **more)

    def points(self, drawn: LinearDraws) -> np.ndarray:
        """The inverse of `posterior`, with one chain after another."""
        flat = {k: v.reshape(drawn.size, *v.shape[2:]) for k, v in drawn.coefficients.items()}
        hyper = [link.of(drawn.auxiliary[name]) for name, link in self.likelihood.links.items()]
        for term in self.scaled_terms:
            scale = drawn.scales[term.key]
            if not term.prior.covariance:
                scale = np.log(scale * self.model.unit_of(term, drawn.auxiliary))
            hyper.append(scale)
        columns = [values.reshape(drawn.size, -1) for values in hyper]
        return np.hstack([self.coordinates.theta(flat), *columns])

    def fixed_sd(self, hyper: np.ndarray) -> np.ndarray:
        """The prior sd of the standardised fixed effects, at each of (…, hyperparameters)."""
        _, log_sd, index, _ = self.latent.blocks[-1]
        return np.exp(log_sd + (np.zeros(hyper.shape[:-1]) if index is None else hyper[..., index]))

    def _auxiliary(self) -> list[Hyperparameter]:
        noise = self.model.noise
        shapes = [Hyperparameter(partial(_in_numpy, s), s.start) for s in self.model.shapes]
        if not isinstance(noise, ScalePrior):
            return shapes
        rounding = 0.5 * self.weight * self.noise_floor**2  # as if each row were rounded to it

        def log_prior(log_sigma: np.ndarray) -> np.ndarray:
            return log_scale_log_density(noise, log_sigma) - rounding * np.exp(-2 * log_sigma)

        return [Hyperparameter(log_prior, math.log(self.noise_start)), *shapes]

    def require_rows_for_noise(self, least: float) -> None:
        """With fewer, a vague prior leaves σ to roam over dozens of decades, and chains with it."""
        if self._vague_noise and self.weight < least:
            raise DataError(
                f"The rows' weights sum to {self.weight:g}, too little to learn the noise. Weight "
                "k means k copies of a row, so scale them to sum to the number of rows. Or add "
                "rows, or give noise a value or a prior such as HalfNormal."
            )

    @property
    def _vague_noise(self) -> bool:
        return getattr(self.model.noise, "shape", 1.0) < 0.5

    def _refuse_too_few_rows(self, flat: int) -> None:
        noise, vague = self.model.noise, self._vague_noise
        if not self.model.learns_noise or self.model.proper:
            return
        if self.weight < flat + (1 if vague else 2 if isinstance(noise, Flat) else 0):
            raise ImproperError(
                f"The posterior is improper: with flat priors, {self.weight:g} rows can't bound "
                f"{flat} coefficients and the noise. Use proper priors, or give more rows."
            )


def _log_scale_prior(prior: ScalePrior, shift: float, log_scale: np.ndarray) -> np.ndarray:
    return log_scale_log_density(prior, log_scale - shift)


def _in_numpy(shape: Parameter, linked: np.ndarray) -> np.ndarray:
    return shape.log_prior(linked, np)
