"""Linear models fitted in passes over batches: exactly from a summary, or by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from credibly.batches.base import Batches
from credibly.batches.census import Census
from credibly.estimators.baseline import with_baseline
from credibly.estimators.linear.arguments import LinearArguments, matrix_and_moments, observations
from credibly.estimators.linear.copies import checked_for_copies
from credibly.estimators.response import require_informative
from credibly.estimators.spec import Fit
from credibly.inference.exact import methods as exact
from credibly.inference.exact.sparse_rows import merged
from credibly.inference.glm import methods as glm
from credibly.inference.glm.coordinates import Coordinates
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.quadratic import Quadratic
from credibly.inference.glm.rows import Rows
from credibly.model.linear import LinearModel
from credibly.model.moments import Moments
from credibly.posterior.blocks import generator
from credibly.runtime import single_threaded_blas, unheard
from credibly.tables.concealing import concealed
from credibly.tables.profile import Profile
from credibly.tables.targets import Target
from credibly.tables.training import Labelled, Training


def fit_batches(spec: LinearArguments, batches: Batches, census: Census) -> Fit:
    classes = spec.classes_of(census.targets)
    worker, encoding = replace(spec, n_jobs=1) if batches.spread else spec, census.encoding
    encode = partial(worker.training, encoding=encoding, classes=classes)
    sample = encode(census.sample)
    is_whole = len(census.sample) == census.rows
    layout = spec.layout(sample, sample.target.weight * census.rows / len(census.sample))
    design = layout.design

    def totals_of(rows: Labelled) -> _Totals:
        data = encode(rows)
        with unheard():
            exactly = worker.solves_exactly
            found = worker.summary(design, data) if exactly else matrix_and_moments(design, data)[1]
        return _Totals(data.target, data.fingerprint(worker.n_jobs), found)

    target, fingerprint, found = batches.total(totals_of, _Totals.merged, "Summarising rows")
    require_informative(sample, family := spec.family_for(classes))
    target = replace(target, baseline=with_baseline(sample, family).target.baseline)
    rng = generator(spec.random_state)
    if spec.solves_exactly:
        model = spec.model(layout, target, exact.moments_of(found))
        outcome = exact.fit(model, found, spec.method, spec.effort, rng)
    else:
        problem = Problem.of(spec.model(layout, target, found), found)
        method, passes = "map" if spec.method == "map" else "laplace", list[str]()
        rows_in = partial(_PassedRows, batches, encode, problem.model, worker.n_jobs, passes)
        outcome = glm.fit(problem, found, rows_in, method, spec.effort, rng)
        outcome = outcome.with_notes(
            f"The rows were read in batches, in {len(passes)} passes of Newton's method."
            + " The posterior is Laplace's approximation." * (method == "laplace")
        )
    if (spec.basis or spec.formula) and not is_whole:
        what = "basis was placed" if spec.basis else "formula's columns were learnt and examined"
        outcome = outcome.with_notes(
            f"The {what} on a random sample of {len(census.sample):,} rows."
        )
    ran = replace(spec, method=outcome.method)  # so that folds in memory are fitted alike
    outcome = checked_for_copies(spec.described(outcome, encoding, layout), sample, target.weight)
    share = len(census.sample) / census.rows
    outcome = spec.with_effects_checked(outcome, sample, census.sample.inputs, share)
    encoding = replace(encoding, profile=Profile.of(encoding.features, sample.rows, sample.weights))
    return Fit(ran, concealed(encoding), target, fingerprint, outcome, rows=census.rows)


class _Totals(NamedTuple):
    target: Target
    fingerprint: np.ndarray
    found: Any  # a `Summary` or `Moments`

    def merged(self, other: "_Totals") -> "_Totals":
        join: Any = Moments.merged if isinstance(self.found, Moments) else merged
        target, found = self.target.merged(other.target), join(self.found, other.found)
        return _Totals(target, self.fingerprint + other.fingerprint, found)


@dataclass(frozen=True)
class _PassedRows:
    """The part of `Rows` that adds up over batches."""

    batches: Batches
    encode: Callable[[Labelled], Training]
    model: LinearModel
    n_jobs: int | None
    passes: list[str]
    coordinates: Coordinates

    def expand(self, theta: np.ndarray, auxiliary: np.ndarray) -> Quadratic:
        self.passes.append(f"Newton's method, pass {len(self.passes) + 1}")
        return self._total(self.passes[-1], Rows.expand, theta, auxiliary)

    def values(self, theta: np.ndarray, auxiliary: np.ndarray) -> np.ndarray:
        return self._total("Checking the approximation", Rows.values, theta, auxiliary)

    def _total(self, stage: str, method: Callable[..., Any], *point: np.ndarray) -> Any:
        # Only these travel to a cluster's workers.
        encode, model, coordinates, n_jobs = self.encode, self.model, self.coordinates, self.n_jobs

        def of(rows: Labelled) -> Any:
            with unheard(), single_threaded_blas, np.errstate(all="ignore"):
                return method(coordinates.rows(observations(model, encode(rows)), n_jobs), *point)

        return self.batches.total(of, add, stage)
