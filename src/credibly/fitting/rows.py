"""The training rows as an engine gets them: in memory, or in batches. See also `updating`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import add, or_
from typing import Any, NamedTuple, TypeVar

import numpy as np

from credibly.batches.base import Batches
from credibly.fitting.layout import Layout, lay_out
from credibly.inference.exact.sparse_rows import Summary, merged, summary_of_rows
from credibly.inference.glm.coordinates import Coordinates, Observations
from credibly.inference.glm.quadratic import Quadratic
from credibly.inference.glm.rows import Rows
from credibly.model.encoder import Encoder
from credibly.model.formula.frame import ModelFrame
from credibly.model.linear import LinearModel
from credibly.model.moments import Moments
from credibly.model.terms.base import Matrix, Term
from credibly.model.terms.design import Design
from credibly.model.terms.varying import Varying
from credibly.posterior.outcome import Outcome
from credibly.runtime import single_threaded_blas, unheard
from credibly.tables.encoding import Encoding
from credibly.tables.targets import Target
from credibly.tables.training import Labelled, Training

Total = TypeVar("Total")


@dataclass
class TrainingRows:
    """All of them, in memory. The other kinds override what they do in another way."""

    encoder: Encoder
    data: Training
    _matrix: Matrix = field(default=None, init=False)  # that of the fixed effects, once it is made

    at_once = True  # whether a sampler can have them all at every step
    may_grow = False  # whether more are to come

    @property
    def target(self) -> Target:
        return self.data.target

    @property
    def fingerprint(self) -> np.ndarray:
        return self.data.fingerprint(self.encoder.n_jobs)

    @property
    def share(self) -> float:
        """Of all the rows, that `data` holds."""
        return 1.0

    @property
    def earlier_outcome(self) -> Outcome | None:
        return None

    def layout(self) -> Layout:
        right = self.encoder.right_side(self.data.encoding)
        return lay_out(self.encoder.spec, right, ModelFrame(self.data))

    def summary(self, layout: Layout) -> Summary:
        """All that an exact posterior needs."""
        return _summary(layout.design, self.encoder.n_jobs, self.data)

    def moments(self, layout: Layout) -> Moments:
        self._matrix, data = layout.design.matrix(self.data.rows.values), self.data
        return Moments.of(self._matrix, data.y, data.weights, data.rows.offset)

    def observations(self, model: LinearModel) -> Observations:
        return observations(model, self.data, self._matrix)

    def spanning_matrix(self, model: LinearModel) -> Matrix | None:
        """That of the fixed effects, if a wide model may work in the span of its rows."""
        return self._matrix

    def likelihood(self, model: LinearModel) -> Callable[[Coordinates], Any]:
        """It gives the rows' log likelihood, in any coordinates."""
        return partial(
            Coordinates.rows, observed=self.observations(model), n_jobs=self.encoder.n_jobs
        )

    def earlier_likelihood(self, layout: Layout, model: LinearModel) -> Quadratic | None:
        """That of rows which are no longer at hand."""
        return None

    def notes_on_mode(self, method: str) -> list[str]:
        """On how the mode was found, for a posterior that is built about it."""
        return []


def observations(model: LinearModel, data: Training, fixed: Matrix = None) -> Observations:
    """`fixed` is the matrix of the fixed effects, if it is at hand."""
    known = {} if fixed is None else {model.fixed.key: fixed}
    others = {term.key: term.matrix(data.rows) for term in model.terms if term.key not in known}
    return Observations(
        known | others, data.y, data.weights, data.rows.offset, model.known(data.rows)
    )


def _summary(design: Design, n_jobs: int | None, data: Training) -> Summary:
    return summary_of_rows(data.rows.values, data.y, data.weights, design.matrix, n_jobs)


def _moments(design: Design, data: Training) -> Moments:
    return Moments.of(design.matrix(data.rows.values), data.y, data.weights, data.rows.offset)


class _Sums(NamedTuple):
    target: Target
    fingerprint: np.ndarray

    def merged(self, other: "_Sums") -> "_Sums":
        return _Sums(self.target.merged(other.target), self.fingerprint + other.fingerprint)


@dataclass
class BatchedRows(TrainingRows):
    """Never all in memory at once. `data` is a random sample, from which the terms learn."""

    batches: Batches
    count: int
    _sums: _Sums | None = field(default=None, init=False)  # from the pass that summarises the rows
    _passes: list[str] = field(default_factory=list, init=False)

    at_once = False

    @property
    def target(self) -> Target:
        assert self._sums is not None
        return replace(self._sums.target, baseline=self.data.target.baseline)

    @property
    def fingerprint(self) -> np.ndarray:
        assert self._sums is not None
        return self._sums.fingerprint

    @property
    def share(self) -> float:
        return len(self.data.y) / self.count

    def total(
        self,
        function: Callable[[Training, Labelled], Total | None],
        combine: Callable[[Total, Total], Total],
        stage: str,
    ) -> Total:
        """Of each batch, encoded and as it was given."""
        encode = self._encode  # only this and the function travel to a cluster's workers

        def of(rows: Labelled) -> Any:
            with unheard(), single_threaded_blas:
                return function(encode(rows), rows)

        return self.batches.total(of, combine, stage)

    def layout(self) -> Layout:
        data, spec = self.data, self.encoder.spec
        frame = ModelFrame(data, data.target.weight * self.count / len(data.y))
        layout = lay_out(spec, self.encoder.right_side(data.encoding), frame)
        if self.count == len(data.y):
            return layout
        notes = list(layout.notes)
        if not spec.written.predictors[""].fixed.follows_encoding:
            notes.append(f"The columns were learnt from a random sample of {len(data.y):,} rows.")
        return replace(
            layout, others=tuple(map(self._with_all_groups, layout.others)), notes=(*notes,)
        )

    def summary(self, layout: Layout) -> Summary:
        return self._summarised(partial(_summary, layout.design, self._n_jobs), merged)

    def moments(self, layout: Layout) -> Moments:
        return self._summarised(partial(_moments, layout.design), Moments.merged)

    def likelihood(self, model: LinearModel) -> Callable[[Coordinates], Any]:
        return partial(
            _BatchedLikelihood, self.batches, self._encode, model, self._n_jobs, self._passes
        )

    def notes_on_mode(self, method: str) -> list[str]:
        note = f"The rows were read in batches, in {len(self._passes)} passes of Newton's method."
        return [
            f"{note} The posterior is Laplace's approximation." if method == "laplace" else note
        ]

    def _with_all_groups(self, term: Term) -> Term:
        """The census counted each column's levels, but not which of them occur together."""
        if not isinstance(term, Varying) or term.grouping.combinations is None:
            return term
        encode, grouping = self._encode, term.grouping
        seen = self.batches.total(
            lambda rows: grouping.seen_in(encode(rows).rows), or_, "Finding the groups"
        )
        return replace(term, grouping=grouping.with_groups(seen))

    def _summarised(
        self, summarise: Callable[[Training], Total], merge: Callable[[Total, Total], Total]
    ) -> Total:
        encode, n_jobs = self._encode, self._n_jobs  # only these travel to a cluster's workers

        def of(rows: Labelled) -> tuple[_Sums, Total]:
            data = encode(rows)
            with unheard():
                return _Sums(data.target, data.fingerprint(n_jobs)), summarise(data)

        def both(first: tuple[_Sums, Total], second: tuple[_Sums, Total]) -> tuple[_Sums, Total]:
            return first[0].merged(second[0]), merge(first[1], second[1])

        self._sums, total = self.batches.total(of, both, "Summarising rows")
        return total

    @property
    def _n_jobs(self) -> int | None:
        return 1 if self.batches.spread else self.encoder.n_jobs

    @cached_property
    def _encode(self) -> Callable[[Labelled], Training]:
        encoder, data = replace(self.encoder, n_jobs=self._n_jobs), self.data
        return partial(_encoded, encoder, data.encoding, data.target)


def _encoded(encoder: Encoder, encoding: Encoding, target: Target, rows: Labelled) -> Training:
    return encoder.training(rows.weighted_as(target.weighting), encoding, target.classes)


@dataclass(frozen=True)
class _BatchedLikelihood:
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
