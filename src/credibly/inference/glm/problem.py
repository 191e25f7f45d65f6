"""A linear model's priors, turned into coordinates, blocks and scalars."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.inference.glm.coordinates import Coordinates
from credibly.inference.glm.latent import Block, Latent, Scalar
from credibly.inference.glm.likelihoods import Likelihood, Logistic, Numeric, Softmax
from credibly.inference.glm.mode import COLLINEAR
from credibly.model.families import family_named
from credibly.model.linear.groups import spread_prior
from credibly.model.linear.prior import ImproperError, LinearPrior
from credibly.model.linear.scales import Scales
from credibly.model.linear.shrunk import ShrunkWeights
from credibly.model.linear.weights import BoundedWeights, GaussianWeights, HierarchicalWeights
from credibly.model.priors import Flat, noise_log_density

# The least σ, as a share of the target's spread, at which float64 can still factor the curvature.
NOISE_FLOOR = 1e-10
GROUPED_NOISE_FLOOR = 1e-6


class Standardised(NamedTuple):
    """w = mean + root·u, where u is flat, or N(0, 1) times σ if `relative` and τ if learnt."""

    mean: np.ndarray
    root: Any
    flat: bool = False
    relative: bool = False
    scale_log_prior: Callable[[Any], Any] | None = None  # of log τ


def _diagonal(sds: np.ndarray) -> Any:
    kept = np.flatnonzero(sds)
    return sparse.csr_array((sds[kept], (kept, np.arange(len(kept)))), (len(sds), len(kept)))


def _gaussian(weights: GaussianWeights, scales: Scales) -> Standardised:
    root = weights.root
    root = _diagonal(root) if root.ndim == 1 else root[:, root.any(axis=0)]
    return Standardised(weights.mean, root, relative=weights.relative)


def _bounded(weights: BoundedWeights, scales: Scales) -> Standardised:
    if (weights.free & (scales.unit == 0)).any():
        raise ImproperError(COLLINEAR)
    mean = np.where(weights.free, 0, weights.low)
    return Standardised(mean, _diagonal(scales.per_unit * weights.free), flat=True)


def _hierarchical(weights: HierarchicalWeights | ShrunkWeights, scales: Scales) -> Standardised:
    root = _diagonal(weights.per_unit)
    learnt = weights.scale_log_prior if root.nnz else None
    return Standardised(np.zeros(root.shape[0]), root, relative=True, scale_log_prior=learnt)


STANDARDISE: dict[type, Callable[[Any, Scales], Standardised]] = {
    GaussianWeights: _gaussian,
    BoundedWeights: _bounded,
    HierarchicalWeights: _hierarchical,
    ShrunkWeights: _hierarchical,  # `inference.shrinkage` adds the scale of each weight
}


@dataclass(frozen=True)
class Problem:
    """The scalars are the likelihood's, then log(σ·τ) if learnt, then each grouping's log sd."""

    priors: LinearPrior
    family: str | None  # None for classes
    classes: int
    levels: tuple[int, ...]
    weight: float  # the number of rows
    spread: float = 1.0  # of a numeric target, unmoved by outliers: where σ starts
    wide_matrix: Any = None  # the rows, if they are to span the coordinates

    @cached_property
    def likelihood(self) -> Likelihood:
        if self.family is None:
            return Logistic() if self.classes == 2 else Softmax(self.classes)
        known = self.priors.noise if isinstance(self.priors.noise, float) else None
        return Numeric(family_named(self.family), known)

    @cached_property
    def weights(self) -> Standardised:
        return STANDARDISE[type(self.priors.weights)](self.priors.weights, self.priors.scales)

    @property
    def noise_floor(self) -> float:
        return self.spread * (GROUPED_NOISE_FLOOR if self.levels else NOISE_FLOOR)

    @cached_property
    def coordinates(self) -> Coordinates:
        intercept, centre = self.priors.intercept, self.priors.scales.centre
        # What all classes share has no effect on a softmax.
        kept = self.likelihood.outputs == 1
        base = None if intercept is None else kept * intercept.mean
        if intercept is not None and not intercept.proper:
            base = self.priors.scales.target_centre
        coordinates = Coordinates(
            self.likelihood,
            self.levels,
            base,
            0 * centre if intercept and intercept.at_zero and intercept.proper else centre,
            kept * self.weights.mean,
            self.weights.root,
            centre,
        )
        if self.weights.flat and self.weights.root.shape[1] > self.weight:
            raise ImproperError(COLLINEAR)
        if self.wide_matrix is not None and not self.weights.flat:
            coordinates = coordinates.in_row_space(self.wide_matrix)
        if not coordinates.columns:
            raise ValueError("Nothing is left to learn: every weight is fixed. Fit an intercept.")
        if not isinstance(self.priors.weights, ShrunkWeights):
            coordinates.require_room()
        return coordinates

    @cached_property
    def latent(self) -> Latent:
        coordinates, likelihood, weights = self.coordinates, self.likelihood, self.weights
        outputs, learns_noise = likelihood.outputs, likelihood.learns_noise
        scalars = self._likelihood_scalars()
        known = math.log(self.priors.noise) if isinstance(self.priors.noise, float) else 0.0

        def block(span: slice, log_sd: float = 0.0, scalar: int | None = None) -> Block:
            return Block(slice(span.start * outputs, span.stop * outputs), log_sd, scalar)

        def learnt(span: slice, log_prior: Callable[[Any], Any]) -> Block:
            start = math.log(0.5) + (scalars[0].start if learns_noise else known)
            scalars.append(Scalar(lambda value: log_prior(value - known), start, learns_noise))
            return block(span, scalar=len(scalars) - 1)

        first = coordinates.first_weight
        span = slice(first, coordinates.columns)
        if weights.scale_log_prior:
            blocks = [learnt(span, weights.scale_log_prior)]
        elif weights.relative:
            blocks = [block(span, known, 0 if learns_noise else None)]
        else:
            blocks = [block(span, math.inf if weights.flat else 0.0)]
        if self.priors.intercept:
            blocks.append(block(slice(first - 1, first), math.log(self.priors.intercept.scale)))
        prior = spread_prior(self.family)
        for span in coordinates.group_spans:
            blocks.append(learnt(span, lambda s: noise_log_density(prior, np.exp(s)) + s))
        latent = Latent(
            tuple(sorted((b for b in blocks if b.span.stop > b.span.start), key=_position)),
            tuple(scalars),
            likelihood.scalar_count,
            outputs,
            outputs * max(self.levels, default=0),
        )
        self._refuse_too_few_rows(latent)
        return latent

    def started_at(self, own: np.ndarray) -> Latent:
        """`latent`, with the search starting from these scalars of the likelihood."""
        scalars = list(self.latent.scalars)
        scalars[: len(own)] = (s._replace(start=v) for s, v in zip(scalars, own, strict=False))
        return replace(self.latent, scalars=tuple(scalars))

    def named(self, scalars: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """(points, scalars) as they are reported: by name, and the groupings' spreads."""
        named, own, likelihood = {}, self.likelihood.scalar_count, self.likelihood
        if isinstance(likelihood, Numeric):
            values = [
                np.full(len(scalars), np.ravel(v)) for v in likelihood.parameters(scalars[:, :own])
            ]
            if likelihood.family.has_scale:
                named["noise_scale"] = values[0]
            if likelihood.family.shape_name:
                named[likelihood.family.shape_name] = values[1]
        if self.weights.scale_log_prior:
            named["global_scale"] = np.exp(scalars[:, own]) / named.get("noise_scale", 1)
        return named, np.exp(scalars[:, scalars.shape[1] - len(self.levels) :])

    def unnamed(self, named: dict[str, np.ndarray], spreads: np.ndarray) -> np.ndarray:
        """The inverse of `named`."""
        columns, likelihood = [], self.likelihood
        if likelihood.learns_noise:
            columns.append(np.log(named["noise_scale"]))
        if isinstance(likelihood, Numeric) and likelihood.family.shape_name:
            shapes = named[likelihood.family.shape_name]
            low, high = np.full(len(shapes), -50.0), np.full(len(shapes), 50.0)
            for _ in range(60):  # bisection, so that a family need not invert `shape_from`
                middle = (low + high) / 2
                below = likelihood.family.shape_from(middle) < shapes
                low, high = np.where(below, middle, low), np.where(below, high, middle)
            columns.append(low)
        if self.weights.scale_log_prior:
            columns.append(np.log(named["global_scale"] * named.get("noise_scale", 1)))
        return np.column_stack([*columns, np.log(spreads)])

    def weight_sd(self, scalars: np.ndarray) -> np.ndarray:
        """The prior sd of the standardised weights, at each of the (points, scalars)."""
        _, log_sd, index = self.latent.blocks[-1]
        return np.exp(log_sd + (np.zeros(len(scalars)) if index is None else scalars[:, index]))

    def _likelihood_scalars(self) -> list[Scalar]:
        scalars, likelihood, noise = [], self.likelihood, self.priors.noise
        if likelihood.learns_noise:
            assert noise is not None
            assert not isinstance(noise, float)
            # As though each row were rounded to the floor.
            rounding = 0.5 * self.weight * self.noise_floor**2

            def log_prior(value: np.ndarray) -> np.ndarray:
                sigma = np.exp(value)
                return noise_log_density(noise, sigma) + value - rounding / sigma**2

            scalars.append(Scalar(log_prior, math.log(self.spread)))
        if isinstance(likelihood, Numeric) and likelihood.family.shape_name:
            scalars.append(Scalar(likelihood.family.shape_log_prior, 1.0))
        return scalars

    def _refuse_too_few_rows(self, latent: Latent) -> None:
        flat = int(latent.flat.sum())
        noise = self.priors.noise
        if not self.likelihood.learns_noise or (not flat and self.priors.proper):
            return
        vague = getattr(noise, "shape", 1.0) < 0.5
        needed = flat + (1 if vague else 2 if isinstance(noise, Flat) else 0)
        if self.weight < needed:
            raise ImproperError(
                f"The posterior is improper: with flat priors, {self.weight:g} rows can't bound "
                f"{flat} coefficients and the noise. Use proper priors, or give more rows."
            )


def _position(block: Block) -> int:
    return int(block.span.start)
