"""Passes over rows in memory: the log likelihood, its gradient and its information."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain, combinations_with_replacement
from operator import add
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from credibly.inference.glm.likelihood import Likelihood
from credibly.inference.glm.quadratic import Quadratic
from credibly.matrices import as_dense
from credibly.runtime import progress, thread_map

TILE_CELLS = 2**16  # of the matrix: a tile stays in the cache between its two products
THREAD_CELLS = 2**22  # the least work that is worth a thread
SINGLE_ERROR = 5e-3  # in a log likelihood ratio: far below what a Metropolis test would notice


class LogLikelihood(Protocol):
    """All that the mode and Laplace's method need of `Rows`. It adds up over batches."""

    def values(self, theta: np.ndarray, auxiliary: np.ndarray) -> np.ndarray: ...

    def expand(self, theta: np.ndarray, auxiliary: np.ndarray) -> Quadratic: ...


class Tile(NamedTuple):
    dense: np.ndarray  # (columns, rows)
    sparse: Any  # (rows, columns), or None
    transposed: Any
    offset: np.ndarray | None
    y: np.ndarray
    weights: np.ndarray | None
    known: dict[str, np.ndarray]


@dataclass(frozen=True)
class Rows:
    """η = offset + dense·(the end of θ) + sparse·mapping·θ, for each output.

    The sparse part holds group indicators and sparse inputs. `mapping` centres and scales the
    latter, so that they are never made dense. With several predictors, `members` is (predictors,
    columns), and says which of them a column adds to. `offset` then has a row for each.
    """

    likelihood: Likelihood
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray
    dense: np.ndarray
    sparse: Any = None
    mapping: Any = None
    grouped: bool = False
    n_jobs: int | None = 1
    dtype: type = np.float64
    known: dict[str, np.ndarray] = field(default_factory=dict)
    members: np.ndarray | None = None

    @property
    def columns(self) -> int:
        return self.dense.shape[1] if self.mapping is None else self.mapping.shape[1]

    def values(self, theta: np.ndarray, auxiliary: np.ndarray) -> np.ndarray:
        """The log likelihood at any number of points."""
        tile = self._tile_groups[0][0].y.size
        step = min(max(2 * TILE_CELLS // tile, 32), 256)

        def batch(start: int) -> np.ndarray:
            if len(theta) > step:
                progress("Weighing draws", start / len(theta))
            outputs = self._outputs(theta[start : start + step])
            at = auxiliary[start : start + step]
            tiles = chain.from_iterable(self._tile_groups)
            return reduce(add, (self.likelihood.value(t, outputs(t), at) for t in tiles))

        n_jobs = self.n_jobs if len(self.y) * len(theta) > THREAD_CELLS else 1
        return np.concatenate(thread_map(batch, range(0, len(theta), step), n_jobs))

    def gradient(
        self, theta: np.ndarray, auxiliary: np.ndarray, value: bool
    ) -> tuple[np.ndarray, ...]:
        """The log likelihood (if `value`), and its gradients by θ and by `auxiliary`."""
        outputs = self._outputs(theta)

        def of(tile: Tile) -> list[Any]:
            total, scores, d_auxiliary = self.likelihood.gradient(
                tile, outputs(tile), auxiliary, value
            )
            scores = scores.reshape(-1, scores.shape[2])
            d_sparse = 0 if tile.sparse is None else tile.transposed @ scores.T
            return [total, scores @ tile.dense.T, d_sparse, d_auxiliary]

        total, gradient, d_sparse, d_auxiliary = self._summed(of)
        if self.mapping is not None:
            gradient, d_dense = (self._mapping_transposed @ d_sparse).T, gradient
            gradient[:, self.columns - self.dense.shape[1] :] += d_dense
        gradient = gradient.reshape(len(theta), self.likelihood.width, -1)
        if self.members is not None:
            return total, (gradient * self.members).sum(axis=1), d_auxiliary
        return total, gradient.transpose(0, 2, 1).reshape(theta.shape), d_auxiliary

    def expand(self, theta: np.ndarray, auxiliary: np.ndarray) -> Quadratic:
        """One pass: the expansion about a point.

        For a batch of points it is the average expansion, about their mean. Over posterior draws
        that gives the best Gaussian stand-in, in the sense of variational inference.
        """
        theta, auxiliary = np.atleast_2d(theta), np.atleast_2d(auxiliary)
        count = auxiliary.shape[1]
        centre = auxiliary.mean(axis=0)
        power = self.likelihood.power
        shares = np.exp(power * (centre[0] - auxiliary[:, 0])) if power else np.ones(len(theta))
        shares /= len(theta)
        value, gradient, d_auxiliary = self.gradient(theta, auxiliary, True)
        mean, hessian = shares @ theta / shares.sum(), np.zeros((count, count))
        coupling = None
        if count:
            nudged = centre + 1e-4 * np.vstack([np.eye(count), -np.eye(count)])
            _, d_theta, around = self.gradient(np.tile(mean, (2 * count, 1)), nudged, False)
            hessian = (around[count:] - around[:count]) / 2e-4
        if self.likelihood.is_coupled:
            coupling = np.pad(d_theta[:count] - d_theta[count:], [(0, 0), (0, 1)]) / 2e-4
            coupling[0, :-1] -= power * (d_theta[0] + d_theta[count]) / 2  # the power's share
        return Quadratic(
            mean,
            centre,
            float(value.mean()),
            shares @ gradient,
            self.information(theta, auxiliary, shares),
            d_auxiliary.mean(axis=0),
            (hessian + hessian.T) / 2,
            power,
            coupling,
        )

    def expand_over(self, offsets: np.ndarray) -> Callable[[np.ndarray, np.ndarray], Quadratic]:
        """`expand`, averaged over these (points, size) offsets from θ."""
        return lambda theta, auxiliary: self.expand(
            theta + offsets, np.tile(auxiliary, (len(offsets), 1))
        )

    def fastest(self, theta: np.ndarray, auxiliary: np.ndarray) -> "Rows":
        """These rows in float32, if that moves no log likelihood ratio of the given points by more
        than `SINGLE_ERROR`. The sums over tiles, and all else, stay in float64."""
        if not self.likelihood.family.single_precision or self.dense.size < 1000:
            return self
        single = replace(self, dtype=np.float32)
        errors = single.values(theta, auxiliary) - self.values(theta, auxiliary)
        return single if np.ptp(errors) < SINGLE_ERROR else self

    def information(self, theta: np.ndarray, auxiliary: np.ndarray, shares: np.ndarray) -> Any:
        """The Fisher information on θ, summed over the points by `shares`."""
        outputs, size = self._outputs(theta), self.likelihood.width
        pairs = list(combinations_with_replacement(range(size), 2))

        def of(tile: Tile) -> list[Any]:
            progress("Measuring the information")
            each = self.likelihood.information(tile, outputs(tile), auxiliary, shares)
            each = each if tile.weights is None else each * tile.weights
            parts = []
            for pair in pairs:
                weighted = tile.dense * each[pair]
                parts.append(weighted @ tile.dense.T)
                if tile.sparse is not None:
                    parts.append(tile.transposed @ weighted.T)
                    parts.append(tile.transposed @ tile.sparse.multiply(each[pair][:, None]))
            return parts

        parts = iter(self._summed(of))
        blocks = {pair: self._joined(parts) for pair in pairs}
        if self.members is not None:
            masks = [sparse.diags_array(mask) for mask in self.members]
            halves = (masks[a] @ blocks[a, b] @ masks[b] / (1 + (a == b)) for a, b in pairs)
            half = reduce(add, halves)
            return (sparse.csr_array if self.grouped else as_dense)(half + half.T)
        if not self.grouped:
            whole = np.empty((self.columns, size, self.columns, size))
            for (a, b), block in blocks.items():
                whole[:, a, :, b] = whole[:, b, :, a] = as_dense(block)
            return whole.reshape(self.columns * size, -1)
        places = {pair: np.zeros((size, size)) for pair in pairs}
        for (a, b), place in places.items():
            place[a, b] = place[b, a] = 1
        return reduce(add, (sparse.kron(blocks[p], places[p], format="csr") for p in pairs))

    def _joined(self, parts: Iterator[Any]) -> Any:
        """One pair of outputs' information, from its dense, mixed and sparse products."""
        inner = next(parts)
        if self.mapping is None:
            return inner
        mixed, outer = next(parts), next(parts)
        end = sparse.eye_array(len(inner), self.columns, k=self.columns - len(inner), format="csr")
        cross = sparse.csr_array(self.mapping.T @ mixed) @ end
        ends = end.T @ sparse.csr_array(inner) @ end
        return sparse.csr_array(self.mapping.T @ outer @ self.mapping + cross + cross.T + ends)

    def _outputs(self, theta: np.ndarray) -> Callable[[Tile], np.ndarray]:
        """A function that gives a tile's (points, width, rows) η."""
        each = theta.reshape(len(theta), -1, self.likelihood.outputs).transpose(0, 2, 1)
        flat = (each if self.members is None else each * self.members).reshape(-1, self.columns)
        end: np.ndarray = flat[:, self.columns - self.dense.shape[1] :].astype(self.dtype)
        if self.mapping is not None:
            mapped = (self.mapping @ flat.T).astype(self.dtype, copy=False)

        def of(tile: Tile) -> np.ndarray:
            eta = end @ tile.dense
            if tile.sparse is not None:
                eta += (tile.sparse @ mapped).T
            eta = eta.reshape(len(theta), self.likelihood.width, -1)
            if tile.offset is not None:
                eta += tile.offset
            return eta

        return of

    def _summed(self, of: Callable[[Tile], list[Any]]) -> list[Any]:
        """Added up in an order that does not depend on the number of threads."""

        def both(first: list[Any], second: list[Any]) -> list[Any]:
            return list(map(add, first, second))

        def total(tiles: list[Tile]) -> list[Any]:
            return reduce(both, map(of, tiles))

        if len(self._tile_groups) == 1:
            return total(self._tile_groups[0])
        return reduce(both, thread_map(total, self._tile_groups, self.n_jobs))

    @cached_property
    def _mapping_transposed(self) -> Any:
        return self.mapping.T.tocsr()

    @cached_property
    def _tile_groups(self) -> list[list[Tile]]:
        """The tiles, in groups that are each a thread's work."""
        count, width = self.dense.shape
        step = max(512, TILE_CELLS // max(width, 16 * self.likelihood.outputs) // 64 * 64)
        cells = count * (width + 16 * self.likelihood.outputs)
        if self.sparse is not None:
            # Each tile returns a gradient for every sparse column, which must stay the lesser cost.
            step, cells = max(step, 2 * self.sparse.shape[1]), cells + 4 * self.sparse.nnz
        y, offset = self.y, self.offset if self.offset.any() else None

        def tile(span: slice) -> Tile:
            def cut(values: Any) -> Any:
                return None if values is None else values[..., span].astype(self.dtype, order="C")

            part = None if self.sparse is None else self.sparse[span].astype(self.dtype)
            transposed = None if part is None else part.T
            response = cut(y), cut(self.weights), {k: cut(v) for k, v in self.known.items()}
            return Tile(cut(self.dense.T), part, transposed, cut(offset), *response)

        tiles = [tile(slice(start, start + step)) for start in range(0, count, step)]
        # Each group returns an information matrix, and together they must not outweigh the rows.
        affordable = 2 + cells // (1 + width * self.likelihood.width) ** 2
        groups = min(max(cells // THREAD_CELLS, 1), len(tiles), affordable, 64)
        return [tiles[first::groups] for first in range(groups)]
