"""The network function, for NumPy or JAX arrays alike.

Activations are laid out as (features, rows), which narrow layers multiply much faster. A layer
is one matrix of shape (outputs, inputs + 1) whose last column holds the biases.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from credibly.model.parameters import Array


def _sigmoid(a: Array, xp: Any) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * a)


def _silu(a: Array, xp: Any) -> Array:
    half = 0.5 * a
    if xp is not np:
        return half + half * xp.tanh(half)
    found = np.tanh(half)  # in place from here on, as predictions wait on it
    found += 1
    found *= half
    return found


def _gelu(a: Array, xp: Any) -> Array:
    """The tanh form of Hendrycks & Gimpel (2016)."""
    return 0.5 * a * (1 + xp.tanh(0.7978845608028654 * a * (1 + 0.044715 * a * a)))


ACTIVATIONS: dict[str, Callable[[Array, Any], Array]] = {
    "relu": lambda a, xp: xp.where(a > 0, a, 0.0),
    "tanh": lambda a, xp: xp.tanh(a),
    "sigmoid": _sigmoid,
    "silu": _silu,
    "gelu": _gelu,
    "identity": lambda a, xp: a,
}
STRAIGHT_AT_ZERO = ("tanh", "silu", "gelu")  # curves that pass smoothly through the origin


def _gelu_derivative(a: Array) -> Array:
    t = np.tanh(0.7978845608028654 * a * (1 + 0.044715 * a * a))
    return 0.5 * (1 + t) + 0.3989422804014327 * a * (1 - t * t) * (1 + 0.134145 * a * a)


def _silu_derivative(a: Array) -> Array:
    s = _sigmoid(a, np)
    return s * (1 + a * (1 - s))


# The derivatives, for the work at a mode, which is in NumPy.
DERIVATIVES: dict[str, Callable[[Array], Array]] = {
    "relu": lambda a: 1.0 * (a > 0),
    "tanh": lambda a: 1 - np.tanh(a) ** 2,
    "sigmoid": lambda a: 0.25 - 0.25 * np.tanh(0.5 * a) ** 2,
    "silu": _silu_derivative,
    "gelu": _gelu_derivative,
    "identity": np.ones_like,
}


def affine(layer: Array, x: Array) -> Array:
    """W·x + b for `layer` = [W, b]: (..., outputs, inputs + 1) on (..., inputs, rows)."""
    summed = layer[..., :-1] @ x
    summed += layer[..., -1:]
    return summed


def hidden_features(layers: Sequence[Array], x: Array, activation: str, xp: Any) -> Array:
    """The last hidden layer, (..., units, rows). Leading axes of the layers are draws."""
    for layer in layers[:-1]:
        x = ACTIVATIONS[activation](affine(layer, x), xp)
    return x


def forward(layers: Sequence[Array], x: Array, activation: str, xp: Any) -> Array:
    """The outputs, (..., outputs, rows), for `x` of shape (inputs, rows)."""
    return affine(layers[-1], hidden_features(layers, x, activation, xp))


def noise_scale(raw: Array, unit: Array, floor: Array, xp: Any) -> Array:
    """σ = √(floor² + (unit·softplus(raw))²).

    Softplus lets σ range over orders of magnitude below `unit`, yet grow only linearly above
    it, so that a far-off row can't get an astronomically wide interval.
    """
    free = unit * xp.logaddexp(raw, 0.0)
    return xp.sqrt(floor * floor + free * free)
