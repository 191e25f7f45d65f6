"""Between a linear model in the user's units and the vector θ that inference works on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.inference.glm.likelihoods import Likelihood
from credibly.inference.glm.quadratic import as_dense
from credibly.inference.glm.rows import Rows
from credibly.runtime import require_memory


class Arrays(NamedTuple):
    """Some training rows."""

    matrix: Any  # (rows, p), dense or CSR
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray
    groups: tuple[np.ndarray, ...]  # each row's level of each grouping column; -1 if unknown


class Natural(NamedTuple):
    """Points in the user's units, each part (points, reported outputs, …)."""

    level: np.ndarray
    weights: np.ndarray
    effects: np.ndarray  # the levels of each grouping column in turn


@dataclass(frozen=True)
class Coordinates:
    """η = group effects + (base + θ_level) + (x − centre)·w, where w = mean + root·θ_weights.

    θ holds the effects, the largest grouping first; the level, unless `base` is None; the weights.
    """

    likelihood: Likelihood
    levels: tuple[int, ...]  # of each grouping column
    base: float | None
    centre: np.ndarray
    mean: np.ndarray
    root: Any  # (p, q), sparse or dense
    reported_centre: np.ndarray  # where `Natural.level` is taken
    # With more columns than rows, root = whole_root·seen, and `seen` spans what the rows show.
    whole_root: Any = None
    seen: np.ndarray | None = None

    @cached_property
    def group_spans(self) -> list[slice]:
        """Each grouping column's place among the columns of θ."""
        order = sorted(range(len(self.levels)), key=lambda g: -self.levels[g])
        stops = dict(zip(order, accumulate(self.levels[g] for g in order), strict=True))
        return [slice(stops[g] - count, stops[g]) for g, count in enumerate(self.levels)]

    @property
    def first_weight(self) -> int:
        return sum(self.levels) + (self.base is not None)

    @property
    def columns(self) -> int:
        return self.first_weight + self.root.shape[1]

    def in_row_space(self, matrix: Any) -> "Coordinates":
        """Without the directions that these rows don't show, where those are the greater part."""
        count, width = matrix.shape[0], self.root.shape[1]
        if width <= count:
            return self
        require_memory(24 * count * width, f"A model of {count:,} rows by {width:,} columns")
        columns, shift = self._centred(matrix)
        columns, shift = columns @ self.root, shift @ self.root
        lean = columns @ shift
        gram = as_dense(columns @ columns.T) - lean - lean[:, None] + shift @ shift
        values, vectors = np.linalg.eigh(gram)
        # Orthonormalised afresh, since the Gram matrix squares the range of the columns' scales.
        vectors = vectors[:, ::-1] / np.sqrt(values[::-1].clip(1e-16 * values[-1] + 1e-300))
        seen = np.linalg.qr(columns.T @ vectors - np.outer(shift, vectors.sum(axis=0)))[0]
        return replace(self, root=self.root @ seen, whole_root=self.root, seen=seen)

    def rows(self, arrays: Arrays, n_jobs: int | None = 1) -> Rows:
        count, groups = len(arrays.y), sum(self.levels)
        matrix, shift = self._centred(arrays.matrix)
        offset = arrays.offset + (self.base or 0.0)
        if self.mean.any():
            offset = offset + (matrix @ self.mean - shift @ self.mean)
        ones = np.ones((count, int(self.base is not None)))
        parts = [self._indicators(arrays.groups)] if groups else []
        mapping = sparse.eye_array(groups, self.columns, format="csr")
        if sparse.issparse(matrix) and self.seen is None:
            dense = np.empty((count, 0))
            parts += [sparse.csr_array(np.ones((count, 1))), matrix]
            mapping = self._mapping(-(shift @ self.root), sparse.eye_array(groups, self.columns))
        else:
            require_memory(28 * count * (self.columns - groups), f"Fitting {count:,} rows")
            dense = np.hstack([ones, self._times_root(matrix)])
            if shift.any():
                dense[:, ones.shape[1] :] -= shift @ self.root
        rows = Rows(self.likelihood, arrays.y, arrays.weights, offset, dense, n_jobs=n_jobs)
        if not parts:
            return rows
        joined = sparse.hstack(parts, format="csr")
        return replace(rows, sparse=joined, mapping=mapping, grouped=groups > 0)

    def embedding(self) -> tuple[Any, np.ndarray]:
        """M and m, such that M·θ + m holds the effects of each grouping column in turn, the level
        at `reported_centre`, and w. Outputs are innermost, and are not yet the reported ones."""
        outputs, moved = self.likelihood.outputs, self.reported_centre - self.centre
        eye = sparse.eye_array(self.columns, format="csr")
        order = [j for span in self.group_spans for j in range(span.start, span.stop)]
        matrix = self._mapping(moved @ self.root, eye[np.array(order, dtype=int)])
        level = (self.base or 0.0) + moved @ self.mean
        shift = np.concatenate([np.zeros(len(order)), [level], self.mean])
        matrix = sparse.kron(matrix, sparse.eye_array(outputs), format="csr")
        return matrix, np.repeat(shift, outputs)

    def natural(self, theta: np.ndarray, unseen: np.ndarray | None = None) -> Natural:
        """`unseen` is (points, outputs, whole q) prior draws, for the directions left out."""
        points, contrasts = len(theta), self.likelihood.contrasts
        theta = contrasts @ theta.reshape(points, -1, contrasts.shape[1]).transpose(0, 2, 1)
        own = theta[:, :, self.first_weight :].reshape(points * len(contrasts), -1)
        if unseen is None or self.seen is None:
            weights = self.root @ own.T
        else:
            unseen = (contrasts @ unseen).reshape(len(own), -1)
            weights = self.whole_root @ (unseen + (own - unseen @ self.seen) @ self.seen.T).T
        weights = weights.T.reshape(points, len(contrasts), -1) + self.mean
        level = weights @ (self.reported_centre - self.centre)
        if self.base is not None:
            level += self.base + theta[:, :, self.first_weight - 1]
        effects = [theta[:, :, span] for span in (slice(0), *self.group_spans)]
        return Natural(level, weights, np.concatenate(effects, axis=2))

    def theta(self, natural: Natural) -> np.ndarray:
        """The inverse of `natural`."""
        points, outputs, _ = natural.weights.shape
        theta = np.empty((points, outputs, self.columns))
        moved = (natural.weights - self.mean).reshape(points * outputs, -1)
        root = self.root if self.seen is None else self.whole_root
        if sparse.issparse(root):  # a scale for each column that it keeps
            own = (moved @ root) / root.power(2).sum(axis=0)
        else:
            size = np.linalg.norm(root, axis=1).clip(1e-300)
            own = np.linalg.lstsq(root / size[:, None], (moved / size).T)[0].T
        own = own if self.seen is None else own @ self.seen
        theta[:, :, self.first_weight :] = own.reshape(points, outputs, -1)
        if self.base is not None:
            lean = natural.weights @ (self.reported_centre - self.centre)
            theta[:, :, self.first_weight - 1] = natural.level - lean - self.base
        for span, stop in zip(self.group_spans, accumulate(self.levels), strict=True):
            theta[:, :, span] = natural.effects[:, :, stop - (span.stop - span.start) : stop]
        return (theta.transpose(0, 2, 1) @ self.likelihood.contrasts).reshape(points, -1)

    def require_room(self) -> None:
        """Refuse a model whose curvature would not fit in memory."""
        outputs, lead = self.likelihood.outputs, max(self.levels, default=0)
        rest = outputs * (self.columns - lead)
        require_memory(
            8 * (10 * rest**2 + 4 * rest * outputs * lead + 2e4 * outputs**2),
            f"A linear model of {outputs * self.columns:,} parameters",
            "Use fewer columns or classes, or fewer levels in all but the largest grouping.",
        )

    def _mapping(self, lean: np.ndarray, effects: Any) -> Any:
        """Rows for the effects, for the level plus lean·θ_weights, and for w."""
        level = np.concatenate([np.zeros(self.first_weight), lean])
        if self.base is not None:
            level[self.first_weight - 1] = 1
        before = sparse.csr_array((len(self.mean), self.first_weight))
        weights = sparse.hstack([before, sparse.csr_array(self.root)])
        return sparse.vstack([effects, sparse.csr_array(level[None]), weights], format="csr")

    def _times_root(self, matrix: Any) -> np.ndarray:
        if sparse.issparse(self.root) and self.root.shape == (self.root.nnz,) * 2:
            return matrix * self.root.diagonal()
        return matrix @ self.root

    def _centred(self, matrix: Any) -> tuple[Any, np.ndarray]:
        """A matrix, and a row that is still to be taken from each of its rows."""
        if not sparse.issparse(matrix):
            return matrix - self.centre, np.zeros_like(self.centre)
        # Columns with hardly any zero can be centred for free, and may need it for precision.
        count = matrix.shape[0]
        full = np.bincount(matrix.indices, minlength=matrix.shape[1]) > math.floor(0.9 * count)
        taken = sparse.csr_array(np.ones((count, 1))) @ sparse.csr_array([self.centre * full])
        return sparse.csr_array(matrix) - taken, self.centre * ~full

    def _indicators(self, groups: tuple[np.ndarray, ...]) -> Any:
        known = [np.flatnonzero(codes >= 0) for codes in groups]
        columns = [s.start + c[k] for s, c, k in zip(self.group_spans, groups, known, strict=True)]
        cells = (np.concatenate(known), np.concatenate(columns))
        return sparse.csr_array((np.ones(len(cells[0])), cells), (len(groups[0]), sum(self.levels)))
