"""The log posterior and its gradient in JAX, summed over tiles of rows that stay in cache."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from credibly.model.network import Array
from credibly.model.network_density import (
    Constants,
    Output,
    Parameters,
    Rows,
    Structure,
    log_likelihood,
    log_prior,
    matrices,
    parameters,
)

_TILE = 256
_FEWEST_SLOTS = 16

jax.tree_util.register_dataclass(Constants)
jax.tree_util.register_dataclass(Output)


class Tiles(NamedTuple):
    """Rows with a leading axis of tiles, of which only the first `count` are visited."""

    rows: Rows
    count: Array


def tile_rows(rows: Rows) -> Tiles:
    """Pad the rows, with weight 0, to one of a few shapes, so that most fits share a program."""
    size = len(rows.y)
    count = -(-size // _TILE)
    slots = _FEWEST_SLOTS
    while slots < count:
        slots *= 4

    def tiled(values: np.ndarray, repeat: bool = True) -> np.ndarray:
        padded = np.zeros((*values.shape[:-1], slots * _TILE), np.float32)
        padded[..., :size] = values
        if repeat:  # a made-up row might overflow, and 0·∞ is not 0
            padded[..., size : count * _TILE] = values[..., :1]
        return np.moveaxis(padded.reshape(*values.shape[:-1], slots, _TILE), -2, 0).copy()

    tiles = Rows(tiled(rows.x), tiled(rows.y), tiled(rows.weight, False), tiled(rows.offset))
    return Tiles(tiles, np.int32(count))


def value_and_gradient(
    structure: Structure, constants: Constants, data: Rows | Tiles, position: Array
) -> tuple[Array, Array]:
    """The log posterior at `position`, up to a constant, and its gradient."""

    def prepare(position: Array) -> Array:
        prior = log_prior(structure, constants, position, jnp)
        return _pack(prior, parameters(structure, constants, position, jnp))

    packed, pull_back = jax.vjp(prepare, position)
    values = _unpack(structure, packed)

    def of_rows(rows: Rows) -> Array:
        differentiate = jax.value_and_grad(log_likelihood, 2)
        return _pack(*differentiate(structure, constants.output, values, rows, jnp))

    if isinstance(data, Rows):
        total = of_rows(data)
    else:

        def add_tile(index: Array, total: Array) -> Array:
            return total + of_rows(Rows._make(part[index] for part in data.rows))

        total = jax.lax.fori_loop(0, data.count, add_tile, jnp.zeros_like(packed))
    return packed[-1] + total[-1], pull_back(total.at[-1].set(1.0))[0]


def _pack(value: Array, values: Parameters) -> Array:
    """One vector is summed over tiles in one operation, where a tuple would take one a leaf."""
    scalars = jnp.stack([values.noise_level, values.shape, value])
    return jnp.concatenate([*(layer.ravel() for layer in values.layers), scalars])


def _unpack(structure: Structure, packed: Array) -> Parameters:
    return Parameters(matrices(structure, packed), packed[-3], packed[-2])
