"""Between the terms' coefficients, in the user's units, and the θ that inference works on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.inference.glm.likelihood import Likelihood
from credibly.inference.glm.rows import Rows
from credibly.inference.glm.warped import NormalScores, WarpedRows
from credibly.matrices import as_dense
from credibly.model.linear import LinearModel
from credibly.model.terms.base import Matrix, Term
from credibly.runtime import require_memory

Coefficients = dict[str, np.ndarray]  # by each term's key: (points, outputs, columns)


class Observations(NamedTuple):
    """Some training rows."""

    matrices: dict[str, Matrix]  # by each term's key
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray
    known: Mapping[str, np.ndarray] = MappingProxyType({})


class TermPlacement(NamedTuple):
    """A term's coefficients are mean + root·θ[span], for each output."""

    term: Term
    span: slice
    mean: np.ndarray
    root: Matrix  # sparse if it is diagonal
    # With more columns than rows, root is the prior's times this basis of what the rows show.
    row_space: np.ndarray | None = None


@dataclass(frozen=True)
class Coordinates:
    """θ holds the terms that have a `block_size` first, the largest leading with any that share
    its band, since `Arrow` needs that. It ends with the intercept and the fixed effects."""

    likelihood: Likelihood
    placements: tuple[TermPlacement, ...]

    @classmethod
    def of(cls, model: LinearModel, standardised: bool = True) -> "Coordinates":
        """Unless `standardised`, θ holds the coefficients themselves."""
        others = sorted(model.others, key=lambda t: -bool(t.block_size) * len(t.labels))
        heads = ([term, *_in_its_band(term, others)] for term in others if term.block_size)
        head = max(heads, key=lambda terms: sum(len(t.labels) for t in terms), default=[])
        others = [*head, *(term for term in others if not any(term is leader for leader in head))]
        placements, start = [], 0
        for term in (*others, *model.terms[: len(model.terms) - len(others)]):
            size = len(term.labels)
            root = term.prior.factor() if standardised else sparse.eye_array(size, format="csr")
            # What all classes share has no effect on a softmax.
            mean = term.prior.mean * (standardised and model.family.outputs == 1)
            span = slice(start, start := start + root.shape[1])
            placements.append(TermPlacement(term, span, mean, root))
        return cls(Likelihood.of(model), tuple(placements))

    @property
    def fixed(self) -> TermPlacement:
        return self.placements[-1]

    @property
    def columns(self) -> int:
        return self.fixed.span.stop

    @cached_property
    def leading(self) -> list[Term]:
        """The terms at the head of θ, whose precision is block diagonal or banded."""
        first, *others = (placement.term for placement in self.placements)
        return [first, *_in_its_band(first, others)] if first.block_size else []

    @property
    def lead(self) -> int:
        """Their columns."""
        return self.placements[len(self.leading) - 1].span.stop if self.leading else 0

    @property
    def band_order(self) -> np.ndarray | None:
        """That of the leading coordinates, in which the band is narrow. None for blocks."""
        places, outputs = [], self.likelihood.outputs
        for term in self.leading:
            if (in_band := self.leading[0].places_in_band(term)) is None:
                return None
            places.append(in_band.repeat(term.block_size * outputs))
        return np.argsort(np.concatenate(places), kind="stable") if places else None

    @cached_property
    def warp(self) -> NormalScores | None:
        """If some priors are not Gaussian. There is then one output."""
        if self.likelihood.is_linear:
            return None
        priors = [(span.start, term.prior) for term, span, *_ in self.placements]
        places = np.concatenate([start + prior.places for start, prior in priors])
        return NormalScores(
            places, reduce(add, (prior.marginals for _, prior in priors if prior.marginals))
        )

    def start(self) -> np.ndarray:
        """The θ at which the search for the mode begins."""
        theta = np.zeros(self.columns * self.likelihood.outputs)
        if self.warp:
            theta[self.warp.places] = self.warp.marginals.score(self.warp.marginals.start)
        return theta

    def in_row_space(self, matrix: Matrix) -> "Coordinates":
        """Without the directions that the fixed effects' `matrix` doesn't show, if it is wide."""
        term, span, mean, root, _ = self.fixed
        count, width = matrix.shape[0], root.shape[1]
        if width <= count or term.prior.marginals:
            return self
        require_memory(24 * count * width, f"A model of {count:,} rows by {width:,} columns")
        columns, shift = (part @ root for part in _centred(matrix, term.centre))
        cross = columns @ shift
        gram = as_dense(columns @ columns.T) - cross - cross[:, None] + shift @ shift
        values, vectors = np.linalg.eigh(gram)
        # Orthonormalised afresh, since the Gram matrix squares the range of the columns' scales.
        vectors = vectors[:, ::-1] / np.sqrt(values[::-1].clip(1e-16 * values[-1] + 1e-300))
        basis = np.linalg.qr(columns.T @ vectors - np.outer(shift, vectors.sum(axis=0)))[0]
        fixed = TermPlacement(
            term, slice(span.start, span.start + count), mean, root @ basis, basis
        )
        return replace(self, placements=(*self.placements[:-1], fixed))

    def rows(self, observed: Observations, n_jobs: int | None = 1) -> Rows:
        """Terms up to the last sparse one stay sparse, and the others become one dense matrix."""
        count, split, predictors = len(observed.y), 0, ("", *self.likelihood.predictors)
        offsets = np.zeros((len(predictors), count))
        members = np.zeros((len(predictors), self.columns))
        offsets[0], matrices, shifts = observed.offset, [], []
        for index, (term, span, mean, root, row_space) in enumerate(self.placements):
            matrix, shift = _centred(observed.matrices[term.key], term.centre)
            members[predictors.index(term.predictor), span] = 1
            if mean.any():
                offsets[predictors.index(term.predictor)] += matrix @ mean - shift @ mean
            split = index + 1 if sparse.issparse(matrix) and row_space is None else split
            matrices.append(matrix)
            shifts.append(shift @ root)
        roots = [placement.root for placement in self.placements]
        width = sum(root.shape[1] for root in roots[split:])
        require_memory(28 * count * width, f"Fitting {count:,} rows")
        dense = np.hstack([np.empty((count, 0)), *map(_product, matrices[split:], roots[split:])])
        shift, sparse_shift = np.concatenate(shifts), np.zeros(self.columns)
        if shift[self.columns - width :].any():
            dense -= shift[self.columns - width :]
        given = self.likelihood, observed.y, observed.weights, offsets[0], dense
        kind: Any = partial(WarpedRows, warp=self.warp) if self.warp else Rows
        rows = kind(*given, n_jobs=n_jobs, known=dict(observed.known))
        if self.likelihood.predictors:
            rows = replace(rows, offset=offsets, members=members)
        if not split:
            return rows
        parts = [sparse.csr_array(matrix) for matrix in matrices[:split]]
        mapping = sparse.block_diag([*roots[:split], sparse.csr_array((0, width))], format="csr")
        sparse_shift[: self.columns - width] = shift[: self.columns - width]
        if sparse_shift.any():  # taken off through a column of ones
            parts.append(sparse.csr_array(np.ones((count, 1))))
            mapping = sparse.vstack([mapping, sparse.csr_array(-sparse_shift[None])], format="csr")
        joined, mapping = sparse.hstack(parts, format="csr"), sparse.csr_array(mapping)
        return replace(rows, sparse=joined, mapping=mapping, grouped=self.lead > 0)

    def embedding(self) -> tuple[sparse.csr_array, np.ndarray]:
        """M and m, such that M·θ + m is the θ of the coordinates that are not standardised."""
        outputs = self.likelihood.outputs
        roots = sparse.block_diag([sparse.csr_array(p.root) for p in self.placements])
        means = np.concatenate([placement.mean for placement in self.placements])
        return sparse.kron(roots, sparse.eye_array(outputs), format="csr"), means.repeat(outputs)

    def coefficients(
        self, theta: np.ndarray, null_space: np.ndarray | None = None, about_zero: bool = False
    ) -> Coefficients:
        """`null_space` is (points, outputs, all columns) standardised draws from the prior, for
        the directions left out. `about_zero` leaves out the prior's mean."""
        contrasts, coefficients = self.likelihood.family.contrasts, {}
        theta = self.warp.values(theta) if self.warp else theta
        theta = theta.reshape(len(theta), -1, contrasts.shape[1]).transpose(0, 2, 1)
        theta = theta if contrasts.shape == (1, 1) else contrasts @ theta
        for term, span, mean, root, row_space in self.placements:
            part = theta[:, :, span].reshape(len(theta) * len(contrasts), -1)
            if null_space is not None and row_space is not None:
                drawn, root = (contrasts @ null_space).reshape(len(part), -1), term.prior.factor()
                part = drawn + (part - drawn @ row_space) @ row_space.T
            values = _product(part, root.T).reshape(*theta.shape[:2], -1)
            coefficients[term.key] = values if about_zero or not mean.any() else values + mean
        return coefficients

    def theta(self, coefficients: Coefficients) -> np.ndarray:
        """The inverse of `coefficients`."""
        parts = []
        for term, _, mean, _, row_space in self.placements:
            moved, root = coefficients[term.key] - mean, term.prior.factor()
            lead, moved = moved.shape[:2], moved.reshape(math.prod(moved.shape[:2]), -1)
            if sparse.issparse(root):
                part = (moved @ root) / root.power(2).sum(axis=0)
            else:
                size = np.linalg.norm(root, axis=1).clip(1e-300)
                part = np.linalg.lstsq(root / size[:, None], (moved / size).T)[0].T
            parts.append((part if row_space is None else part @ row_space).reshape(*lead, -1))
        theta = np.concatenate(parts, axis=2).transpose(0, 2, 1)
        theta = (theta @ self.likelihood.family.contrasts).reshape(len(theta), -1)
        return self.warp.scores(theta) if self.warp else theta

    def require_room(self) -> None:
        """Refuse a model whose Hessian would not fit in memory."""
        outputs = self.likelihood.outputs
        rest = outputs * (self.columns - self.lead)
        require_memory(
            8 * (10 * rest**2 + 4 * rest * outputs * self.lead + 2e4 * outputs**2),
            f"A linear model of {outputs * self.columns:,} parameters",
            "Use fewer columns or classes, or fewer levels in all but the largest grouping.",
        )


def _in_its_band(first: Term, terms: list[Term]) -> list[Term]:
    alike = (term for term in terms if term is not first and term.predictor == first.predictor)
    return [term for term in alike if first.places_in_band(term) is not None]


def _product(matrix: Matrix, root: Matrix) -> np.ndarray:
    if sparse.issparse(root) and root.shape == (root.nnz,) * 2:
        return matrix * root.diagonal()
    return matrix @ root


def _centred(matrix: Matrix, centre: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """A matrix, and a row that is still to be taken from each of its rows."""
    if not centre.any():
        return matrix, centre
    if not sparse.issparse(matrix):
        return matrix - centre, np.zeros_like(centre)
    # Columns with hardly any zero can be centred for free, and may need it for precision.
    count = matrix.shape[0]
    full = np.bincount(matrix.indices, minlength=matrix.shape[1]) > math.floor(0.9 * count)
    taken = sparse.csr_array(np.ones((count, 1))) @ sparse.csr_array([centre * full])
    return sparse.csr_array(matrix) - taken, centre * ~full
