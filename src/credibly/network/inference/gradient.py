"""The log posterior and its gradient in JAX, summed over tiles of rows that stay in cache."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from credibly.model.parameters import Array
from credibly.network.model.density import (
    Constants,
    Output,
    Parameters,
    RowArrays,
    Structure,
    log_likelihood,
    log_prior,
    matrices,
    parameters,
)

TILE = 256  # rows
_FREE_CELLS = 2**20  # padding that costs less than a compilation, by far

jax.tree_util.register_dataclass(Constants)
jax.tree_util.register_dataclass(Output)


class Tiles(NamedTuple):
    """Rows with a leading axis of tiles, of which the first `count` are in use.

    A gradient visits `batch` of them: all, or a minibatch that is scaled up to stand for all.
    """

    rows: RowArrays
    count: Array
    batch: Array


def tile_rows(rows: RowArrays, batch: int | None = None) -> Tiles:
    """Pad the rows, with weight 0, to one of a few shapes, so that most fits share a program.

    `batch` is the rows of a minibatch, a multiple of `TILE`.
    """
    count, slots = -(-len(rows.y) // TILE), 8
    while slots < count or 4 * slots * TILE * len(rows.x) <= _FREE_CELLS:
        slots *= 2 if slots >= 512 else 4
    return _cut(rows, TILE, slots, count if batch is None else batch // TILE)


def untiled_rows(rows: RowArrays, batch: int | None = None) -> Tiles:
    """For a GPU: each gradient is of one block, which holds all rows or a whole minibatch."""
    size = len(rows.y)
    if batch is not None:
        return _cut(rows, batch, 2 ** (-(-size // batch)).bit_length(), 1)
    step = max(TILE, 2 ** (size.bit_length() - 2))
    return _cut(rows, -(-size // step) * step, 1, 1)


def _cut(rows: RowArrays, tile: int, slots: int, batch: int) -> Tiles:
    size = len(rows.y)
    count = -(-size // tile)

    def tiled(values: np.ndarray, repeat: bool = True) -> np.ndarray:
        lead = values.shape[:-1]
        padded = np.zeros((*lead, count * tile), np.float32)
        padded[..., :size] = values
        if repeat:  # a made-up row might overflow, and 0·∞ is not 0
            padded[..., size:] = values[..., :1]
        tiles = np.zeros((slots, *lead, tile), np.float32)
        tiles[:count] = np.moveaxis(padded.reshape(*lead, count, tile), -2, 0)
        return tiles

    tiles = RowArrays(tiled(rows.x), tiled(rows.y), tiled(rows.weight, False), tiled(rows.size))
    return Tiles(tiles, np.int32(count), np.int32(batch))


def value_and_gradient(
    structure: Structure, constants: Constants, tiles: Tiles, position: Array, first: Array = 0
) -> tuple[Array, Array]:
    """The log posterior at `position`, up to a constant, and its gradient.

    The batch starts at the tile `first`, and wraps around.
    """

    def prepare(position: Array) -> Array:
        prior = log_prior(structure, constants, position, jnp)
        return _pack(prior, parameters(structure, constants, position, jnp))

    packed, pull_back = jax.vjp(prepare, position)
    values = _unpack(structure, packed)

    def of_tile(index: Array) -> Array:
        rows = RowArrays._make(
            jax.lax.dynamic_index_in_dim(part, index, keepdims=False) for part in tiles.rows
        )
        differentiate = jax.value_and_grad(log_likelihood, 2)
        return _pack(*differentiate(structure, constants.output, values, rows, jnp))

    def add_tile(step: Array, total: Array) -> Array:
        index = first + step
        return total + of_tile(jnp.where(index < tiles.count, index, index - tiles.count))

    if len(tiles.rows.y) == 1:
        total = of_tile(0)
    else:
        total = jax.lax.fori_loop(0, tiles.batch, add_tile, jnp.zeros_like(packed))
        total *= tiles.count / tiles.batch
    return packed[-1] + total[-1], pull_back(total.at[-1].set(1.0))[0]


def _pack(value: Array, values: Parameters) -> Array:
    """One vector is summed over tiles in one operation, where a tuple would take one a leaf."""
    scalars = jnp.stack([values.raw_noise, value])
    return jnp.concatenate([*(layer.ravel() for layer in values.layers), values.shapes, scalars])


def _unpack(structure: Structure, packed: Array) -> Parameters:
    return Parameters(matrices(structure, packed), packed[-2], packed[structure.weight_count : -2])
