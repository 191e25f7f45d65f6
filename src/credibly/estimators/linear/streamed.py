"""Linear models fitted in passes over batches: exactly from a summary, or by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import add
from typing import Any, NamedTuple

import numpy as np

from credibly.batches.base import Batches
from credibly.batches.census import Census
from credibly.estimators.fitted import Fitted, Outcome
from credibly.estimators.linear import exact
from credibly.estimators.linear.approximate import from_rows
from credibly.estimators.linear.model import LinearModel
from credibly.estimators.linear.setup import Moments, Setup, arrays_of
from credibly.inference.exact.sparse_rows import merged
from credibly.inference.glm.coordinates import Coordinates
from credibly.inference.glm.quadratic import Quadratic
from credibly.inference.glm.rows import Rows
from credibly.posterior.linear.design import Design
from credibly.runtime import single_threaded_blas, unheard
from credibly.tables.targets import Target
from credibly.tables.training import Labelled, Training

Encode = Callable[[Labelled], Training]


def streams(model: LinearModel) -> bool:
    """Whether a few passes are enough. Samplers need all the rows at every step."""
    one_scale = isinstance(model.prior, exact.SERVED)
    return exact.serves(model) or (one_scale and model.method != "mcmc")


def fitted_on(
    model: LinearModel, batches: Batches, census: Census, encode: Encode, rng: np.random.Generator
) -> Fitted:
    sample = encode(census.sample)
    design = model.design(census.encoding, model.expansion(sample))
    is_exact, own = exact.serves(model), replace(model, n_jobs=1) if batches.spread else model

    def totals_of(rows: Labelled) -> _Totals:
        data = encode(rows)
        with unheard():
            found = (
                exact.summary_of(own, design, data)
                if is_exact
                else Moments.of(arrays_of(design, data))
            )
        return _Totals(data.target, data.fingerprint(own.n_jobs), found)

    target, fingerprint, found = batches.total(totals_of, _Totals.merged, "Summarising rows")
    if is_exact:
        outcome = exact.from_summary(model, design, found, target, rng)
    else:
        setup = Setup.of(model, design, census.encoding, target, found)
        outcome = _by_newton(own, setup, batches, encode, rng)
    if model.basis is not None and len(census.sample) < census.rows:
        note = f"The basis was placed on a random sample of {len(census.sample):,} rows."
        outcome = replace(outcome, notes=(*outcome.notes, note))
    return Fitted(census.encoding, target, fingerprint, outcome)


class _Totals(NamedTuple):
    target: Target
    fingerprint: np.ndarray
    found: Any  # a `Summary` or `Moments`

    def merged(self, other: "_Totals") -> "_Totals":
        join: Any = Moments.merged if isinstance(self.found, Moments) else merged
        target, found = self.target.merged(other.target), join(self.found, other.found)
        return _Totals(target, self.fingerprint + other.fingerprint, found)


def _by_newton(
    model: LinearModel, setup: Setup, batches: Batches, encode: Encode, rng: np.random.Generator
) -> Outcome:
    passes: list[str] = []

    def rows_in(coordinates: Coordinates) -> _PassedRows:
        return _PassedRows(
            batches, _Arranger(encode, setup.design, coordinates, model.n_jobs), passes
        )

    method = "map" if model.method == "map" else "laplace"
    with single_threaded_blas:
        outcome = from_rows(replace(model, method=method), setup, rows_in, rng)
    note = f"The rows were read in batches, in {len(passes)} passes of Newton's method. "
    note += "The posterior is Laplace's approximation." * (method == "laplace")
    return replace(outcome, notes=(*outcome.notes, note.strip()))


class _Arranger(NamedTuple):
    """All that a worker needs to turn a batch into `Rows`."""

    encode: Encode
    design: Design
    coordinates: Coordinates
    n_jobs: int | None

    def measure(self, method: Callable[..., Any], *point: np.ndarray) -> Callable[[Labelled], Any]:
        def of(rows: Labelled) -> Any:
            with unheard(), single_threaded_blas, np.errstate(all="ignore"):
                arrays = arrays_of(self.design, self.encode(rows))
                return method(self.coordinates.rows(arrays, self.n_jobs), *point)

        return of


@dataclass(frozen=True)
class _PassedRows:
    """The part of `Rows` that adds up over batches."""

    batches: Batches
    arranger: _Arranger
    passes: list[str]

    def expand(self, theta: np.ndarray, scalars: np.ndarray) -> Quadratic:
        self.passes.append(f"Newton's method, pass {len(self.passes) + 1}")
        of = self.arranger.measure(Rows.expand, theta, scalars)
        return self.batches.total(of, add, self.passes[-1])

    def values(self, theta: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        of = self.arranger.measure(Rows.values, theta, scalars)
        return self.batches.total(of, add, "Checking the approximation")
