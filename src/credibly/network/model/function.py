"""The network function, for NumPy or JAX arrays alike.

Activations are laid out as (features, rows), which narrow layers multiply much faster. A layer
is one matrix of shape (outputs, inputs + 1) whose last column holds the biases.
"""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np

from credibly.model.parameters import Array

_GELU_SLOPE, _GELU_CUBE = (2 / np.pi) ** 0.5, 0.044715  # Hendrycks & Gimpel's (2016) tanh form


def _sigmoid(a: Array, xp: ModuleType) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * a)


def _silu(a: Array, xp: ModuleType) -> Array:
    half = 0.5 * a
    if xp is not np:
        return half + half * xp.tanh(half)
    value = np.tanh(half)  # in place from here on, as predictions wait on it
    value += 1
    value *= half
    return value


def _silu_derivative(a: Array) -> Array:
    s = _sigmoid(a, np)
    return s * (1 + a * (1 - s))


def _gelu(a: Array, xp: ModuleType) -> Array:
    return 0.5 * a * (1 + xp.tanh(_GELU_SLOPE * a * (1 + _GELU_CUBE * a * a)))


def _gelu_derivative(a: Array) -> Array:
    t = np.tanh(_GELU_SLOPE * a * (1 + _GELU_CUBE * a * a))
    return 0.5 * (1 + t) + 0.5 * _GELU_SLOPE * a * (1 - t * t) * (1 + 3 * _GELU_CUBE * a * a)


class Activation(NamedTuple):
    value: Callable[[Array, ModuleType], Array]
    derivative: Callable[[np.ndarray], np.ndarray]  # for the work at a mode, which is in NumPy


ACTIVATIONS = {
    "relu": Activation(lambda a, xp: xp.where(a > 0, a, 0.0), lambda a: 1.0 * (a > 0)),
    "tanh": Activation(lambda a, xp: xp.tanh(a), lambda a: 1 - np.tanh(a) ** 2),
    "sigmoid": Activation(_sigmoid, lambda a: 0.25 - 0.25 * np.tanh(0.5 * a) ** 2),
    "silu": Activation(_silu, _silu_derivative),
    "gelu": Activation(_gelu, _gelu_derivative),
    "identity": Activation(lambda a, xp: a, np.ones_like),
}
STRAIGHT_AT_ZERO = ("tanh", "silu", "gelu")  # curves that pass smoothly through the origin


def affine(layer: Array, x: Array) -> Array:
    """W·x + b for `layer` = [W, b]: (..., outputs, inputs + 1) on (..., inputs, rows)."""
    summed = layer[..., :-1] @ x
    summed += layer[..., -1:]
    return summed


def hidden_features(layers: Sequence[Array], x: Array, activation: str, xp: ModuleType) -> Array:
    """The last hidden layer, (..., units, rows). Leading axes of the layers are draws."""
    for layer in layers[:-1]:
        x = ACTIVATIONS[activation].value(affine(layer, x), xp)
    return x


def forward(layers: Sequence[Array], x: Array, activation: str, xp: ModuleType) -> Array:
    """The outputs, (..., outputs, rows), for `x` of shape (inputs, rows)."""
    return affine(layers[-1], hidden_features(layers, x, activation, xp))


def noise_scale(raw: Array, unit: Array, floor: Array, xp: ModuleType) -> Array:
    """σ = √(floor² + (unit·softplus(raw))²).

    Softplus lets σ range over orders of magnitude below `unit`, yet grow only linearly above
    it, so that a far-off row can't get an astronomically wide interval.
    """
    free = unit * xp.logaddexp(raw, 0.0)
    return xp.sqrt(floor * floor + free * free)
