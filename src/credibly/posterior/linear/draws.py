"""A linear model's posterior, held as draws."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from credibly.model.families import Family, family_named
from credibly.model.linear.prior import LinearPrior
from credibly.model.linear.weights import BoundedWeights
from credibly.posterior.base import Draws
from credibly.posterior.blocks import tails
from credibly.posterior.classes import ClassMixture
from credibly.posterior.convergence import convergence
from credibly.posterior.gap_scores import GapScores
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.design import Design
from credibly.posterior.linear.groups import GroupDraws
from credibly.posterior.mixtures import DrawMixture, PointMixture
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded

PREDICTION_DRAWS = 1000


@stored("linear_draws")
@dataclass(frozen=True)
class LinearDraws(LinearPosterior):
    """Predictions use about `PREDICTION_DRAWS` of the draws; those of `of_draws()` use all."""

    family: str | None  # None for classes
    level: np.ndarray  # (chain, draw, outputs)
    weights: np.ndarray  # (chain, draw, outputs, p)
    scalars: dict[str, np.ndarray] = field(default_factory=dict)  # each (chain, draw)
    groups: GroupDraws | None = None
    classes: tuple[str, ...] = ()  # names the outputs, if there are several
    thinned: bool = True
    joint_seed: int | None = None  # gives each new group and unknown cell draws of its own

    @classmethod
    def from_prior(
        cls,
        design: Design,
        priors: LinearPrior,
        family: str | None,
        outputs: int,
        size: int,
        rng: np.random.Generator,
    ) -> "LinearDraws":
        level, weights, sigma = priors.draw(size, outputs, rng)
        scalars = {"noise_scale": sigma[None]} if priors.scales.has_noise else {}
        if family is not None and (name := family_named(family).shape_name):
            scalars[name] = _prior_shapes(family_named(family), size, rng)[None]
        return LinearDraws(
            design, priors, family, level[None], weights[None], scalars, thinned=False
        )

    @property
    def width(self) -> int:
        return self._predicting.level.size

    def of_draws(self) -> "LinearDraws":
        return replace(self, thinned=False)

    def mixture(self, rows: Encoded) -> Any:
        return self._predicting._mixture(rows)

    def mean(self, rows: Encoded, n_jobs: int | None) -> np.ndarray:
        if self.family is None or family_named(self.family).counts:
            return super().mean(rows, n_jobs)
        return LinearPosterior.mean(self._average, rows, n_jobs)

    def sample(
        self, rows: Encoded, size: int, noise: bool, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        joint = replace(self, thinned=False, joint_seed=int(rng.integers(2**63)))
        return LinearPosterior.sample(joint, rows.told_apart(), size, noise, rng, n_jobs)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._moments

    def covariance(self) -> np.ndarray:
        draws = self._reported.reshape(self.level[..., 0].size, -1)
        return np.atleast_2d(np.cov(draws, rowvar=False, bias=True))

    def noise_scale(self) -> float | None:
        if isinstance(self.priors.noise, float):
            return self.priors.noise
        return float(self.scalars["noise_scale"].mean()) if "noise_scale" in self.scalars else None

    def parameters(self) -> tuple[np.ndarray, list[str]]:
        """The (chain, draw, parameter) values behind `summary`, and their names."""
        first, lead = 0 if self.priors.intercept else 1, self.level.shape[:2]
        parts = [self._reported[..., first:], *self.scalars.values()]
        names = [*self._by_class(self.reported_names[first:]), *self.scalars]
        if self.groups:
            parts += [self.groups.spreads, self.groups.effects]
            names += [f"group_scale[{name}]" for name in self.groups.names]
            names += self._by_class(self.groups.labels)
        return np.concatenate([part.reshape(*lead, -1) for part in parts], axis=2), names

    def summary(self, level: float) -> pd.DataFrame:
        draws, names = self.parameters()
        return pd.DataFrame(described(draws, level) | convergence(draws)._asdict(), index=names)

    def draws(self) -> Draws:
        variables = {"coef": self._reported[..., 1:]}
        dims: dict[str, tuple[str, ...]] = {"coef": ("feature",)}
        coords: dict[str, Any] = {"feature": self.design.shown_names}
        if self.priors.intercept:
            variables["intercept"], dims["intercept"] = self._reported[..., 0], ()
        if self.groups:
            variables["group_effect"], dims["group_effect"] = self.groups.effects, ("group",)
        if self.level.shape[2] == 1:
            variables = {name: values[:, :, 0] for name, values in variables.items()}
        else:
            dims = {name: ("class", *rest) for name, rest in dims.items()}
            coords["class"] = self._class_names
        if self.groups:
            variables["group_scale"], dims["group_scale"] = self.groups.spreads, ("grouping",)
            coords |= {"group": self.groups.labels, "grouping": self.groups.names}
        return Draws(variables | self.scalars, dims, coords)

    def prior(self, size: int, rng: np.random.Generator) -> "LinearDraws":
        outputs = self.level.shape[2]
        drawn = self.from_prior(self.design, self.priors, self.family, outputs, size, rng)
        sigma = drawn.scalars.get("noise_scale", np.ones((1, size)))[0]
        groups = self.groups and self.groups.prior(self.family, sigma, rng)
        return replace(drawn, groups=groups, classes=self.classes)

    def _mixture(self, rows: Encoded) -> Any:
        eta = self.centred_product(self.design.matrix(rows.values), self._by_column)
        eta = eta.reshape(len(rows), self.level.shape[2], -1)
        eta += self.level.reshape(eta.shape[:0:-1]).T
        self._add_unknowns(eta, rows)
        if self.groups:
            self.groups.add_to(eta, rows, self.joint_seed)
        if self.family is None:
            return ClassMixture.of_logits(eta)
        if self.priors.noise == 0:
            return PointMixture(eta[:, 0])
        family = family_named(self.family)
        scale, shape = (
            self.scalars[name].ravel() if name in self.scalars else 1.0
            for name in ("noise_scale", family.shape_name or "")
        )
        eta = eta[:, 0] if rows.exposure is None else eta[:, 0] + rows.offset[:, None]
        return DrawMixture(family, eta, scale, shape)

    def _add_unknowns(self, eta: np.ndarray, rows: Encoded) -> None:
        """Widen the (rows, outputs, draws) η, but leave its mean where it is."""
        (numbers, levels), scales, scores = self.unknowns(rows), self.priors.scales, self._scores

        def effects_of(moves: Any) -> np.ndarray:
            return (moves @ self._by_column).reshape(-1, *eta.shape[1:])

        def centred(added: np.ndarray) -> np.ndarray:
            return added - added.mean(axis=-1, keepdims=True) * (self.joint_seed is None)

        for gap in levels:
            effects = effects_of(self.design.level_moves(gap, scales))
            if "global_scale" in self.scalars and self.never_varied(gap):
                sd = (self.scalars["global_scale"] * self.scalars.get("noise_scale", 1)).ravel()
                effects = np.eye(eta.shape[1])[..., None] * sd
            if eta.shape[1] == 1:  # a sum of normals is one normal
                effects = np.linalg.norm(effects, axis=0, keepdims=True)
            for mask, z in scores.of_levels(gap, len(effects)):
                eta[mask] += centred((z[:, None] * effects).sum(axis=0))
        for stream, moves in enumerate(
            self.design.number_moves(numbers, scales) if numbers else ()
        ):
            missing, z = (
                np.column_stack([gap.rows for gap in numbers]),
                scores.of_numbers(numbers, stream),
            )
            if len(z) == 1:
                eta += np.tensordot(missing, centred(z[0][:, None] * effects_of(moves)), 1)
            else:
                eta += np.einsum("rgd,god->rod", z * missing[..., None], effects_of(moves))

    @cached_property
    def _scores(self) -> GapScores:
        return GapScores(self.priors.scales.correlation, self.level[..., 0].size, self.joint_seed)

    @cached_property
    def _predicting(self) -> "LinearDraws":
        """Evenly thinned draws, moved to the means of all. Those within bounds are not moved."""
        step = self.level[..., 0].size // PREDICTION_DRAWS
        weights, intercept = self.priors.weights, self.priors.intercept
        bounded = (isinstance(weights, BoundedWeights) and not weights.flat) or (
            intercept and intercept.bounded
        )
        if not self.thinned or step < 2 or bounded:
            return self

        def fewer(values: np.ndarray) -> np.ndarray:
            return values.reshape(1, self.level[..., 0].size, *values.shape[2:])[:, ::step]

        def centred(values: np.ndarray) -> np.ndarray:
            return fewer(values) + (values.mean(axis=(0, 1)) - fewer(values).mean(axis=(0, 1)))

        groups = self.groups and replace(
            self.groups, effects=centred(self.groups.effects), spreads=fewer(self.groups.spreads)
        )
        scalars = {name: fewer(values) for name, values in self.scalars.items()}
        level, weights_ = centred(self.level), centred(self.weights)
        return replace(self, level=level, weights=weights_, scalars=scalars, groups=groups)

    @cached_property
    def _average(self) -> "LinearDraws":
        """The mean of the draws, as a posterior of one."""

        def mean(values: np.ndarray) -> np.ndarray:
            return values.mean(axis=(0, 1), keepdims=True)

        scalars = {name: mean(values) for name, values in self.scalars.items()}
        groups = self.groups and self.groups.mapped(mean)
        level, weights = mean(self.level), mean(self.weights)
        return replace(self, level=level, weights=weights, scalars=scalars, groups=groups)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._reported.mean(axis=(0, 1)), self._reported.std(axis=(0, 1))

    @cached_property
    def _by_column(self) -> np.ndarray:
        """(p, outputs·draws)."""
        by_column = np.ascontiguousarray(self.weights.transpose(3, 2, 0, 1))
        return by_column.reshape(self.weights.shape[3], self.level.size)

    @cached_property
    def _reported(self) -> np.ndarray:
        """(chain, draw, outputs, 1 + coefficients)."""
        joined = np.concatenate([self.level[..., None], self.weights], axis=-1)
        flat = self.reporting @ joined.reshape(self.level.size, -1).T
        return flat.T.reshape(*self.level.shape, -1)

    @property
    def _class_names(self) -> list[str]:
        return list(self.classes or map(str, range(self.level.shape[2])))

    def _by_class(self, names: list[str]) -> list[str]:
        if self.level.shape[2] == 1:
            return names
        return [f"{label}: {name}" for label in self._class_names for name in names]

    def __getstate__(self) -> dict[str, Any]:
        """Without what was worked out on demand."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def described(draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """The mean, sd and interval of each of the (chain, draw, parameter) draws."""
    lower, upper = np.quantile(draws, tails(level), axis=(0, 1))
    return {"mean": draws.mean((0, 1)), "sd": draws.std((0, 1)), "lower": lower, "upper": upper}


def _prior_shapes(family: Family, size: int, rng: np.random.Generator) -> np.ndarray:
    raw = np.linspace(-12, 30, 8001)
    mass = np.cumsum(np.exp(family.shape_log_prior(raw)))
    return family.shape_from(np.interp(rng.random(size) * mass[-1], mass, raw))
