"""Passes over rows in memory: the log likelihood, its gradient and its information."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import combinations_with_replacement
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.inference.glm.likelihood import Likelihood
from credibly.inference.glm.quadratic import Quadratic
from credibly.model.matrices import as_dense
from credibly.runtime import progress, thread_map

TILE_CELLS = 2**16  # of the matrix: a tile stays in the cache between its two products
THREAD_CELLS = 2**22  # the least work that is worth a thread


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
        tile = self._shares[0][0].y.size
        step = min(max(2 * TILE_CELLS // tile, 32), 256)

        def batch(start: int) -> np.ndarray:
            if len(theta) > step:
                progress("Weighing draws", start / len(theta))
            outputs = self._outputs(theta[start : start + step])
            some = auxiliary[start : start + step]
            return sum(
                self.likelihood.value(t, outputs(t), some) for share in self._shares for t in share
            )  # type: ignore[return-value]

        n_jobs = self.n_jobs if len(self.y) * len(theta) > THREAD_CELLS else 1
        return np.concatenate(thread_map(batch, range(0, len(theta), step), n_jobs))

    def gradient(self, theta: np.ndarray, auxiliary: np.ndarray, value: bool) -> tuple[Any, ...]:
        """The log likelihood (if `value`), and its gradients by θ and by `auxiliary`."""
        outputs = self._outputs(theta)

        def of(tile: Tile) -> list[Any]:
            total, by_eta, by_auxiliary = self.likelihood.gradient(
                tile, outputs(tile), auxiliary, value
            )
            by_eta = by_eta.reshape(-1, by_eta.shape[2])
            by_sparse = 0 if tile.sparse is None else tile.transposed @ by_eta.T
            return [total, by_eta @ tile.dense.T, by_sparse, by_auxiliary]

        total, gradient, by_sparse, by_auxiliary = self._summed(of)
        if self.mapping is not None:
            gradient, by_dense = (self._mapping_transposed @ by_sparse).T, gradient
            gradient[:, self.columns - self.dense.shape[1] :] += by_dense
        gradient = gradient.reshape(len(theta), self.likelihood.width, -1)
        if self.members is not None:
            return total, (gradient * self.members).sum(axis=1), by_auxiliary
        return total, gradient.transpose(0, 2, 1).reshape(theta.shape), by_auxiliary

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
        value, gradient, by_auxiliary = self.gradient(theta, auxiliary, True)
        mean, hessian = shares @ theta / shares.sum(), np.zeros((count, count))
        coupling = None
        if count:
            nudged = centre + 1e-4 * np.vstack([np.eye(count), -np.eye(count)])
            _, by_theta, around = self.gradient(np.tile(mean, (2 * count, 1)), nudged, False)
            hessian = (around[count:] - around[:count]) / 2e-4
        if self.likelihood.is_coupled:
            coupling = np.pad(by_theta[:count] - by_theta[count:], [(0, 0), (0, 1)]) / 2e-4
            coupling[0, :-1] -= power * (by_theta[0] + by_theta[count]) / 2  # the power's share
        return Quadratic(
            mean,
            centre,
            float(value.mean()),
            shares @ gradient,
            self.information(theta, auxiliary, shares),
            by_auxiliary.mean(axis=0),
            (hessian + hessian.T) / 2,
            power,
            coupling,
        )

    def fastest(self, theta: np.ndarray, auxiliary: np.ndarray, tolerance: float = 5e-3) -> "Rows":
        """These rows in float32, if that moves no log likelihood ratio of the given points by more
        than `tolerance`. The sums over tiles, and all else, stay in float64."""
        if not self.likelihood.family.single_precision or self.dense.size < 1000:
            return self
        single = replace(self, dtype=np.float32)
        errors = single.values(theta, auxiliary) - self.values(theta, auxiliary)
        return single if np.ptp(errors) < tolerance else self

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
            masks = [sparse.diags_array(own) for own in self.members]
            halves = (masks[a] @ own @ masks[b] / (1 + (a == b)) for (a, b), own in blocks.items())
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

        def share(tiles: list[Tile]) -> list[Any]:
            return reduce(both, map(of, tiles))

        if len(self._shares) == 1:
            return share(self._shares[0])
        return reduce(both, thread_map(share, self._shares, self.n_jobs))

    @cached_property
    def _mapping_transposed(self) -> Any:
        return self.mapping.T.tocsr()

    @cached_property
    def _shares(self) -> list[list[Tile]]:
        """The tiles, dealt into shares for threads."""
        count, width = self.dense.shape
        step = max(512, TILE_CELLS // max(width, 16 * self.likelihood.outputs) // 64 * 64)
        cells = count * (width + 16 * self.likelihood.outputs)
        if self.sparse is not None:
            # Each tile returns a gradient for every sparse column, which must stay the lesser cost.
            step, cells = max(step, 2 * self.sparse.shape[1]), cells + 4 * self.sparse.nnz
        y, offset = self.y, self.offset if self.offset.any() else None

        def tile(span: slice) -> Tile:
            def cut(values: Any) -> Any:
                return (
                    None if values is None else np.array(values[..., span], self.dtype, order="C")
                )

            part = None if self.sparse is None else self.sparse[span].astype(self.dtype)
            transposed = None if part is None else part.T
            response = cut(y), cut(self.weights), {k: cut(v) for k, v in self.known.items()}
            return Tile(cut(self.dense.T), part, transposed, cut(offset), *response)

        tiles = [tile(slice(start, start + step)) for start in range(0, count, step)]
        # Each share returns an information matrix, and together they must not outweigh the rows.
        affordable = 2 + cells // (1 + width * self.likelihood.width) ** 2
        shares = min(max(cells // THREAD_CELLS, 1), len(tiles), affordable, 64)
        return [tiles[first::shares] for first in range(shares)]
