"""A linear model's posterior, held as draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from credibly.model.ceiling import capped
from credibly.model.families.base import NOISE, Params
from credibly.model.families.classes import Categorical
from credibly.model.imputation import COMPLETIONS
from credibly.model.linear import LinearModel
from credibly.model.predictors import params_of
from credibly.model.priors.markov import MarkovPrior
from credibly.model.terms.base import Matrix, Term, TermDraws
from credibly.model.terms.fixed import Fixed
from credibly.model.terms.intercept import Intercept
from credibly.model.terms.varying import Varying
from credibly.model.unknown_cells import ImputationScores
from credibly.posterior.base import Draws, Sampled, described, evenly_in_chains, mixture_of
from credibly.posterior.convergence import convergence
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.export import exported
from credibly.posterior.linear.thinning import (
    PREDICTION_DRAWS,
    for_predictions,
    groups_fill_a_file,
    recentred,
)
from credibly.posterior.mixtures import PointMixture
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding

Named = dict[str, np.ndarray]


@stored("posterior/linear_draws", thinned=None, joint_seed=None)
@dataclass(frozen=True)
class LinearDraws(LinearPosterior, Sampled):
    """Predictions use about `PREDICTION_DRAWS` of the draws; those of `of_draws()` use all."""

    coefficients: Named  # by each term's key: (chain, draw, outputs, columns)
    auxiliary: Named  # σ and the family's shapes, by name: (chain, draw)
    scales: Named  # the τ of each term that learnt one, by its key: (chain, draw); or a Σ's h
    thinned: bool = True
    joint_seed: int | None = None  # gives each new group and unknown cell draws of its own

    @classmethod
    def from_prior(cls, model: LinearModel, size: int, rng: np.random.Generator) -> "LinearDraws":
        if not model.proper:
            raise ValueError(
                "An improper prior (Flat, or Uniform without both bounds) can't be drawn from. "
                "Use Normal, Hierarchical or finite bounds."
            )
        model, auxiliary = model.with_independent_terms(), model.draw_auxiliary(size, rng)
        sigma = auxiliary.get(NOISE, np.full(size, model.known_noise))
        sigma = np.where(sigma > 0, sigma, model.target_scale)  # what stands in for no noise
        coefficients, scales = {}, Named()
        for term in model.terms:
            coefficients[term.key], tau = term.prior.draw(sigma, model.family.outputs, rng)
            if tau is not None:
                scales[term.key] = tau
        drawn = LinearDraws(model, coefficients, auxiliary, scales, thinned=False)
        return drawn.mapped(lambda values: values[None])

    @classmethod
    def of_gaussian(
        cls,
        model: LinearModel,
        joined: np.ndarray,
        sigma: np.ndarray,
        tau: np.ndarray | None = None,
    ) -> "LinearDraws":
        """From (chain, draw, [intercept, fixed effects]) values, and (chain, draw) scales."""
        coefficients = {"intercept": joined[:, :, None, :1]} if model.intercept else {}
        coefficients[model.fixed.key] = joined[:, :, None, 1:]
        scales = {} if tau is None else {model.fixed.key: tau}
        return LinearDraws(model, coefficients, {NOISE: sigma}, scales)

    @property
    def shape(self) -> tuple[int, ...]:
        """The chains, and the draws of each."""
        return self.coefficients[self.fixed.key].shape[:2]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def width(self) -> int:
        return self._predicting.size * self.family.outputs

    def of_draws(self) -> "LinearDraws":
        return replace(self, thinned=False)

    @property
    def work(self) -> float:
        of_mean = 1 if self.family.mean_is_eta else 40 if self.family.is_restricted else 4
        return self.family.outputs * (of_mean + len(self.design.names) / 100)

    def expected_at_once(self, rows: Encoded, shares: np.ndarray) -> np.ndarray | None:
        """Where the mean is eta, the average prediction is that of the terms' average columns."""
        new = any(term.has_unknowns(rows) for term in self.model.terms)
        if not self.family.mean_is_eta or rows.unknowns or new:
            return None
        parts = (
            np.tensordot(shares @ term.matrix(rows) - term.centre, draws.coefficients, 1)
            for term, draws, _ in self.by_term
            if not term.predictor
        )
        return reduce(np.add, parts)

    def some_draws(self, chosen: np.ndarray, joint_seed: int | None) -> "LinearDraws":
        return replace(self.at(np.asarray(chosen)[None]), joint_seed=joint_seed)

    def with_few_draws(self, count: int) -> "LinearDraws":
        if count == 1:
            return self.typical()
        return recentred(self, evenly_in_chains(1, self.size, min(count, PREDICTION_DRAWS)))

    def thinned_to(self, count: int) -> "LinearDraws":
        return replace(
            recentred(self, evenly_in_chains(self.shape[0], self.size, count)), thinned=True
        )

    def at(self, chosen: np.ndarray) -> "LinearDraws":
        """The draws at these (chains, draws) places, counting one chain after another."""
        return self.mapped(lambda values: values.reshape(self.size, *values.shape[2:])[chosen])

    def interacting(self, encoding: Encoding) -> list[set[str]]:
        if not self.family.mean_is_eta:
            return super().interacting(encoding)
        return list(map(set, self.products()))

    def completed(self, rows: Encoded, rng: np.random.Generator) -> Encoded:
        if not (self.model.imputer and rows.unknowns):
            return rows
        seed = int(rng.integers(2**63))
        places, filled = self.model.imputer.completions(
            rows.with_independent_draws(), seed, count=1
        )
        values = np.array(rows.dense())
        values[places] = filled.values
        return replace(rows, values=values, unknowns=())

    def in_other_groups(self, rng: np.random.Generator) -> list[Sampled]:
        """Each group is swapped for a new one, and then for that one's mirror image."""
        terms = list(self.varying.values())
        new = {t.key: t.new_groups(self._sd(t), self.family.outputs, rng) for t in terms}
        return [
            replace(self, coefficients=self.coefficients | {k: sign * v for k, v in new.items()})
            for sign in ((1, -1) if terms else ())
        ]

    def predictive(self, rows: Encoded) -> Any:
        p = self._predicting.params(rows)
        return PointMixture(p["eta"][:, 0]) if self.noiseless else mixture_of(self.family, p)

    def mean(self, rows: Encoded, n_jobs: int | None) -> np.ndarray:
        # Where the mean is eta, the mean of the draws predicts their mean.
        linear = self.family.mean_is_eta and not (self.model.imputer and rows.unknowns)
        linear = linear and all(term.is_linear for term in self.model.terms)
        return LinearPosterior.mean(self.average if linear else self, rows, n_jobs)

    def sample(
        self, rows: Encoded, size: int, noise: bool, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        joint = replace(self, thinned=False, joint_seed=int(rng.integers(2**63)))
        return LinearPosterior.sample(
            joint, rows.with_independent_draws(), size, noise, rng, n_jobs
        )

    def prior(self, size: int, rng: np.random.Generator) -> "LinearDraws":
        return self.from_prior(self.model, size, rng)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._moments

    def covariance(self) -> np.ndarray:
        draws = self.reported_draws.reshape(self.size, -1)
        return np.atleast_2d(np.cov(draws, rowvar=False, bias=True))

    def noise_scale(self) -> float | None:
        if isinstance(self.model.noise, float):
            return self.model.noise
        return float(self.auxiliary[NOISE].mean()) if NOISE in self.auxiliary else None

    def parameters(self) -> tuple[np.ndarray, list[str]]:
        """The (chain, draw, parameter) values behind `summary`, and their names."""
        scalars = self.scalars | self.reported_scales
        parts = [self.reported_draws[..., self.reported], *scalars.values()]
        names = [*self.by_class(self.reported_names), *scalars]
        if listed := self.listed_terms:
            parts.append(self.joined(listed))
            names += self.by_class([label for term in listed for label in term.labels])
        return np.concatenate([part.reshape(*self.shape, -1) for part in parts], axis=2), names

    def groupings(self) -> list[str]:
        return list(self.varying)

    def grouping_columns(self) -> set[str]:
        columns: set[str] = set()
        for term in self.varying.values():
            sources = {name for factor in term.grouping.factors for name in factor.sources}
            if len(sources) == 1:
                columns |= sources
        return columns

    def group_effects(self, name: str, level: float) -> pd.DataFrame:
        term = self.varying[name]
        draws = self.joined([term]).reshape(*self.shape, -1)
        axes = {"class": self.classes or [""], "level": term.levels, "term": term.columns.names}
        table = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
        return table.assign(**described(draws, level)).drop(columns=[] if self.classes else "class")

    def summary(self, level: float) -> pd.DataFrame:
        draws, names = self.parameters()
        return pd.DataFrame(described(draws, level) | convergence(draws)._asdict(), index=names)

    def traces(self) -> Named:
        draws, names = self.parameters()
        return dict(zip(names, draws.transpose(2, 0, 1), strict=True))

    def draws(self) -> Draws:
        return exported(self)

    @cached_property
    def scalars(self) -> Named:
        """The family's parameters, and the fixed effects of the predictors that some have."""
        intercept = self._at_zero(self.fixed)[..., 0, 0] if self.family.has_thresholds else 0.0
        scalars = self.family.reported(self.auxiliary, intercept)
        for term in self.model.others:
            if isinstance(term, Intercept):
                scalars[term.key] = self.coefficients[term.key][..., 0, 0]
            elif isinstance(term, Fixed):
                names = [term.qualified(name) for name in ("intercept", *term.design.shown_names)]
                values, first = self._at_zero(term), 0 if names[0] in self.coefficients else 1
                scalars |= {names[j]: values[:, :, 0, j] for j in range(first, len(names))}
        return scalars

    def typical(self) -> "LinearDraws":
        def medians(named: Named) -> Named:
            return {key: np.median(v, axis=(0, 1), keepdims=True) for key, v in named.items()}

        return replace(self.average, auxiliary=medians(self.auxiliary), scales=medians(self.scales))

    def precision(self, term: Term) -> Any:
        """Of a posterior of one draw: that of the prior of a term that learns its scale."""
        if isinstance(covariance := term.prior.covariance, MarkovPrior):
            return covariance.matrix(self.scales[term.key][0, 0])
        if covariance:
            block = covariance.precision(self.scales[term.key][0, 0])[0]
            return sparse.kron(sparse.eye_array(len(term.labels) // len(block)), block)
        return sparse.eye_array(len(term.labels)) / self._sd(term).item() ** 2

    def params(self, rows: Encoded) -> Params:
        """The family's. Eta is (rows, outputs, draws)."""
        eta = np.zeros((len(rows), self.family.outputs + len(self.model.predictors), self.size))
        for term, draws, outputs in self.by_term:
            eta[:, outputs] += _product(term, term.matrix(rows), draws.coefficients)
        if self.model.ceiling is not None:
            eta[:, 0] = capped(eta[:, 0], self.model.ceiling)
        imputed = self.model.imputer is not None and rows.unknowns
        if imputed:
            self._impute(eta, rows)
        for term, draws, outputs in self.by_term:
            if not (imputed and term is self.fixed):
                term.add_unknowns(eta[:, outputs], rows, draws)
        if rows.exposure is not None:
            eta[:, 0] += rows.offset[:, None]
        auxiliary = {name: values.ravel() for name, values in self.auxiliary.items()}
        known = {name: values[:, None] for name, values in self.model.known(rows).items()}
        return params_of(self.family, self.model.predictors, eta, auxiliary, known)

    def _impute(self, eta: np.ndarray, rows: Encoded) -> None:
        """Give incomplete rows the eta of their completions. The draws take turns at those, or
        where they are fewer, each gets the average of some."""
        assert self.model.imputer is not None
        places, completed = self.model.imputer.completions(rows, self.joint_seed)
        count, turns = len(places), min(self.size, COMPLETIONS)
        totals = np.zeros((count, *eta.shape[1:]))
        for term, draws, outputs in self.by_term:
            matrix = term.matrix(completed)
            for index in range(COMPLETIONS):
                turn = slice(index % turns, None, turns)
                completion = matrix[index * count : (index + 1) * count]
                totals[:, outputs, turn] += _product(
                    term, completion, draws.coefficients[..., turn]
                )
        shared = np.bincount(np.arange(COMPLETIONS) % turns)
        eta[places] = totals / shared[np.arange(self.size) % turns]

    @cached_property
    def by_term(self) -> list[tuple[Term, TermDraws, slice]]:
        """With the outputs that each adds to."""
        scores = ImputationScores(self.fixed.correlation, self.size, self.joint_seed)
        by_term = []
        for term in self.model.terms:
            by_column = np.ascontiguousarray(self.coefficients[term.key].transpose(3, 2, 0, 1))
            by_column = by_column.reshape(*by_column.shape[:2], self.size)
            scale = self._sd(term) if term.key in self.scales else None
            scale = None if scale is None else scale.reshape(self.size, *scale.shape[2:])
            first = ("", *self.model.predictors).index(term.predictor)
            outputs = slice(first, first + self.family.outputs)
            by_term.append((term, TermDraws(by_column, scale, scores, {}), outputs))
        return by_term

    def _sd(self, term: Term) -> np.ndarray:
        """σ·τ."""
        return self.scales[term.key] * self.model.unit_of(term, self.auxiliary)

    @property
    def reported_scales(self) -> Named:
        """The fixed effects' τ as it is, and those of the other terms in the units of eta."""
        scales = (
            {"global_scale": self.scales[key]} if (key := self.fixed.key) in self.scales else {}
        )
        is_gaussian = self.family.noise_on_eta and not self.family.shapes
        noise = self.auxiliary.get(NOISE) if is_gaussian else None
        for term in self.model.others:
            if term.key in self.scales:
                rows = term.reported_scales(self._sd(term), None if term.predictor else noise)
                scales |= {term.qualified(name): values for name, values in rows.items()}
        return scales

    def joined(self, terms: Sequence[Term]) -> np.ndarray:
        """(chain, draw, outputs, columns): their coefficients, as a reader gets them."""
        return np.concatenate([t.reported(self.coefficients[t.key]) for t in terms], axis=3)

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "LinearDraws":
        coefficients, auxiliary, scales = (
            {key: function(values) for key, values in part.items()}
            for part in (self.coefficients, self.auxiliary, self.scales)
        )
        return LinearDraws(self.model, coefficients, auxiliary, scales, thinned=False)

    @cached_property
    def _predicting(self) -> "LinearDraws":
        return for_predictions(self) if self.thinned else self

    @property
    def has_many_groups(self) -> bool:
        return groups_fill_a_file(self)

    @cached_property
    def average(self) -> "LinearDraws":
        """The mean of the draws, as a posterior of one."""
        return self.mapped(lambda values: values.mean(axis=(0, 1), keepdims=True))

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.reported_draws.mean(axis=(0, 1)), self.reported_draws.std(axis=(0, 1))

    @cached_property
    def reported_draws(self) -> np.ndarray:
        """(chain, draw, outputs, 1 + coefficients)."""
        return self._at_zero(self.fixed, self.reporting)

    def _at_zero(self, fixed: Fixed, reporting: sparse.csr_array | None = None) -> np.ndarray:
        """The intercept of the term's predictor at x = 0, and then its coefficients as written."""
        reporting = fixed.design.reporting(fixed.centre) if reporting is None else reporting
        effects = self.coefficients[fixed.key]
        intercept = self.coefficients.get(
            fixed.qualified("intercept"), np.zeros((*effects.shape[:3], 1))
        )
        joined = np.concatenate([intercept, effects], axis=3)
        return (reporting @ joined.reshape(intercept.size, -1).T).T.reshape(*effects.shape[:3], -1)

    @property
    def varying(self) -> dict[str, Varying]:
        return {t.qualified(t.name): t for t in self.model.others if isinstance(t, Varying)}

    @property
    def latent_terms(self) -> list[Term]:
        """Those of which the summary shows only the scales."""
        return [term for term in self.model.others if not isinstance(term, Intercept | Fixed)]

    @property
    def listed_terms(self) -> list[Varying]:
        return [term for term in self.varying.values() if term.listed]

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the outputs, if there are several."""
        return self.family.labels if isinstance(self.family, Categorical) else ()

    def by_class(self, names: list[str]) -> list[str]:
        return [f"{c}: {name}" for c in self.classes for name in names] if self.classes else names

    def __getstate__(self) -> dict[str, Any]:
        """Without what was worked out on demand."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


def _product(term: Term, matrix: Matrix, coefficients: np.ndarray) -> np.ndarray:
    """(rows, outputs, draws): a term's part of eta, from (columns, outputs, draws) coefficients."""
    columns, outputs, draws = coefficients.shape
    product = term.centred_product(matrix, coefficients.reshape(columns, outputs * draws))
    return product.reshape(matrix.shape[0], outputs, draws)
