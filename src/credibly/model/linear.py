"""A linear model: a family, and the terms whose sums are its eta and any other predictors."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from credibly.model.families import Family
from credibly.model.families.base import NOISE
from credibly.model.imputation import Imputer
from credibly.model.moments import Moments, unexplained_shares
from credibly.model.parameters import IDENTITY, Parameter
from credibly.model.predictors import predictable
from credibly.model.priors import (
    Flat,
    HalfCauchy,
    HalfNormal,
    Hierarchical,
    InverseGamma,
    Normal,
    NormalInverseGamma,
    Prior,
    ScalePrior,
    Uniform,
)
from credibly.model.priors.base import WIDE_NUMBERS, Scales
from credibly.model.priors.given import SCALE_ROWS
from credibly.model.priors.named import ByName, shape_under
from credibly.model.priors.scale import log_scale_log_density, scale_quantile
from credibly.model.terms.base import Term
from credibly.model.terms.design import Design
from credibly.model.terms.fixed import Fixed
from credibly.model.terms.intercept import Intercept
from credibly.model.unknown_cells import correlation_of
from credibly.storage.state import stored
from credibly.tables.encoded import SE, TRIALS, Encoded
from credibly.tables.targets import Target

# All but flat on log σ, down to what float64 can resolve. A larger shape narrows the intervals
# of small tables, and a larger scale widens those of precise ones.
VAGUE_SHAPE = 1e-3
VAGUE_SCALE = 1e-27
PROBABILITY_UNIT = 0.25  # what one logit adds to a probability near a half


class ImproperError(ValueError):
    """The posterior can't be normalised: the data don't bound what the prior leaves free."""


@stored("model/linear")
@dataclass(frozen=True)
class LinearModel:
    family: Family
    terms: tuple[Term, ...]  # any intercept, the fixed effects, then the others
    noise: float | ScalePrior | None  # a known σ or its prior; None if there is no one σ
    target_scale: float = 1.0  # the size of eta
    imputer: Imputer | None = None  # if it draws unknown cells, in place of the fixed term's way
    shape_priors: dict[str, Any] = field(default_factory=dict)  # those that were given, by name
    noise_size: float | None = None  # the size of σ, where it is not in the units of eta
    ceiling: float | None = None  # of eta: see `capped`

    @classmethod
    def of(
        cls,
        family: Family,
        design: Design,
        moments: Moments,
        target: Target,
        *,
        prior: Prior | None = None,
        intercept_prior: Normal | Flat | Uniform | None = None,
        fit_intercept: bool = True,
        noise: float | ScalePrior | None = None,
        others: Sequence[Term] = (),
        keeps_bounds: bool = False,
    ) -> "LinearModel":
        """With priors scaled to the rows. The arguments have passed `Priors.check`."""
        if family.outputs > 1 and design.offsets.any():
            raise ValueError(
                "An offset can't say which of several classes it favours. Leave it out."
            )
        prior, noise = prior or Hierarchical(), float(noise) if isinstance(noise, Real) else noise
        scale = size_of_eta(family, target, fit_intercept, noise)
        noise_size = None
        if family.has_noise and not family.noise_on_eta:
            noise_size = size_of_eta(family.usual, target, fit_intercept, noise)
        if SE in target.known or any(term.predictor == "noise" for term in others):
            noise = None  # each row has its own
        elif isinstance(prior, NormalInverseGamma):
            noise = InverseGamma(prior.shape, prior.scale)
        elif family.has_noise and noise is None:
            noise = _vague(noise_size or scale)
        design = design.named_apart(_parameter_names(family, others, design.names))
        sizes = scale, family.noise_on_eta, target.weight
        fixed, scales = fixed_effects(design, moments, prior, fit_intercept, *sizes, keeps_bounds)
        if noise_size:
            fixed = replace(fixed, prior=replace(fixed.prior, relative=False))
        terms: tuple[Term, ...] = (fixed, *others)
        if fit_intercept:
            given = intercept_prior or (prior if isinstance(prior, Flat) else None)
            size = target.known.get(TRIALS, moments.exposure)
            typical = float(family.typical_eta(target.mean, target.weight, size))
            terms = (Intercept.of(given, typical, scales.wide), *terms)
        return cls(family, terms, noise, scale, noise_size=noise_size)

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached `shapes`, whose functions can't be pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def intercept(self) -> Intercept | None:
        return self.terms[0] if isinstance(self.terms[0], Intercept) else None

    @property
    def fixed(self) -> Fixed:
        return next(term for term in self.terms if isinstance(term, Fixed))

    @property
    def others(self) -> tuple[Term, ...]:
        return self.terms[1 + (self.intercept is not None) :]

    @property
    def predictors(self) -> tuple[str, ...]:
        """Those beside eta."""
        return tuple(dict.fromkeys(term.predictor for term in self.terms if term.predictor))

    @cached_property
    def shapes(self) -> tuple[Parameter, ...]:
        """Those of the family's that have no predictor."""
        predicted = [predictable(self.family)[name].parameter for name in self.predictors]
        return tuple(
            shape_under(shape, given) if (given := self.shape_priors.get(shape.name)) else shape
            for shape in self.family.shapes
            if shape.name not in predicted
        )

    @property
    def learns_noise(self) -> bool:
        return isinstance(self.noise, ScalePrior)

    @property
    def known_noise(self) -> float:
        """σ where it is known, and 1 where it is learnt. If there is no one σ, the size of eta."""
        if self.noise is None:
            return self.target_scale
        return self.noise if isinstance(self.noise, float) else 1.0

    @property
    def proper(self) -> bool:
        return all(term.prior.proper for term in self.terms) and not isinstance(self.noise, Flat)

    @property
    def bounded(self) -> bool:
        return self.fixed.prior.bounded or bool(self.intercept and self.intercept.bounded)

    @property
    def gaussian(self) -> bool:
        """Whether the coefficients' priors are, given their scales and but for any bounds."""
        return all(term.prior.gaussian for term in self.terms)

    @property
    def updates(self) -> bool:
        """Whether later rows can be added."""
        return self.gaussian and all(term.extends for term in self.others)

    def known(self, rows: Encoded) -> dict[str, np.ndarray]:
        """What the family is told of each row, beside its parameters."""
        return rows.known | {k: v for term in self.others for k, v in term.known(rows).items()}

    def unit_of(self, term: Term, auxiliary: Mapping[str, np.ndarray]) -> Any:
        """What the term's τ is relative to."""
        return auxiliary.get(NOISE, self.known_noise) if term.prior.relative else 1.0

    def with_fixed(self, **changes: Any) -> "LinearModel":
        terms = (replace(t, **changes) if t is self.fixed else t for t in self.terms)
        return replace(self, terms=tuple(terms))

    def with_independent_terms(self) -> "LinearModel":
        """The same, with the intercept taken where its prior is stated."""
        at_zero = self.intercept and self.intercept.at_zero and self.intercept.proper
        return self.with_fixed(centred=False) if at_zero else self

    def describe(self) -> tuple[str, ...]:
        """The priors in force, a line each."""
        lines = [
            f"in {term.predictor} ~ …: {line}" if term.predictor else line
            for term in self.terms
            for line in term.describe(self.family.has_noise)
        ]
        if self.family.has_thresholds:
            lines[0] = re.sub("^(value|intercept)", "middle threshold", lines[0])
        match self.noise:
            case float(sd):
                lines.append(f"noise σ = {sd:.4g}, known")
            case InverseGamma(shape, scale):
                lines.append(f"noise σ² ~ InverseGamma(shape {shape:.4g}, scale {scale:.4g})")
            case HalfNormal() | HalfCauchy():
                lines.append(f"noise σ ~ {type(self.noise).__name__}(scale={self.noise.scale:.4g})")
            case ScalePrior():
                lines.append(f"noise σ ~ {self.noise!r}")
            case None if self.family.has_noise and any(t.prior.relative for t in self.terms):
                lines.append(f"each row has its own noise, so σ above is {self.known_noise:.4g}")
        return (*lines, *dict.fromkeys(shape.prior for shape in self.shapes))

    def draw_auxiliary(self, size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """σ and the family's shapes, from their priors."""
        drawn = {NOISE: self._draw_noise(size, rng)} if self.noise is not None else {}
        return drawn | {s.name: s.link.inverse(s.draw(size, rng), np) for s in self.shapes}

    def _draw_noise(self, size: int, rng: np.random.Generator) -> np.ndarray:
        if not isinstance(self.noise, ScalePrior):
            return np.full(size, self.known_noise)
        if self.noise != (vague := _vague(unit := self.noise_size or self.target_scale)):
            return scale_quantile(self.noise, rng.random(size))
        # Most of the vague prior lies beyond what float64 holds. Its draws stop at "wide".
        sigma = np.geomspace(math.sqrt(vague.scale) / 10, WIDE_NUMBERS * unit, 2000)
        mass = np.cumsum(np.exp(log_scale_log_density(vague, np.log(sigma))))
        return np.interp(rng.random(size) * mass[-1], mass, sigma)


def fixed_effects(
    design: Design,
    moments: Moments,
    prior: Prior,
    centred: bool,
    target_scale: float,
    has_noise: bool,
    rows: float,
    keeps_bounds: bool = False,
) -> tuple[Fixed, Scales]:
    """Bounds become marginals, but for an engine that `keeps_bounds` and samples within them."""
    design = design.named_apart(["intercept"] if centred else [])
    sds = np.sqrt(moments.variance)
    size = sds if centred else np.hypot(moments.mean, sds)
    unit = design.units(size)
    # In the target's units, its sd is set against each column's: no effect can be larger.
    step = np.where(size > 0, size, unit)
    if design.steps is None:
        step = step * np.sqrt(unexplained_shares(moments, design.shown))
    else:
        step = np.where(design.steps > 0, design.steps, step)
    step *= unit > 0
    net = design.as_named[1:, 1:] if isinstance(prior, ByName) else None
    columns = design.names, design.sources, design.shown, unit, step
    scales = Scales(*columns, target_scale, has_noise, rows, net)
    correlation = None if moments.covariance is None else correlation_of(moments.covariance)
    on = prior._marginals if prior._must_be_sampled and not keeps_bounds else prior._on
    numbers = on(scales).holding(design.offsets, 1.0)
    return Fixed(design, numbers, moments.mean, sds, unit, centred, correlation), scales


def _parameter_names(family: Family, others: Sequence[Term], names: Sequence[str]) -> set[str]:
    """What a summary may call the rows beside the coefficients, as far as `names` could clash."""
    taken = {"global_scale", *family.links} - {"eta"}
    starts = {r"threshold\["} if family.has_thresholds else set()
    for term in others:
        taken.update(map(term.qualified, term.labels))
        starts.add(f"{term.predictor}~" if term.predictor else SCALE_ROWS)
    return taken | {name for name in names for start in starts if re.match(start, name)}


def size_of_eta(family: Family, target: Target, intercept: bool, noise: object) -> float:
    """The unit of default priors: the target's sd if eta is in its units."""
    if not family.in_target_units:
        return PROBABILITY_UNIT if family.link is IDENTITY else 1.0
    sd = max(math.sqrt(target.variance), target.known.get(SE, 0.0))
    size = (sd if intercept else math.hypot(target.mean, sd)) or abs(target.mean) or 1.0
    return max(size, float(noise) if isinstance(noise, Real) else 0)


def _vague(target_scale: float) -> InverseGamma:
    return InverseGamma(VAGUE_SHAPE, VAGUE_SCALE * target_scale**2)
