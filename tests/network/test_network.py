import numpy as np
import pytest
from scipy import special

from credibly.network.model.function import ACTIVATIONS, forward, noise_scale

EXPECTED = {
    "relu": lambda a: np.maximum(a, 0),
    "tanh": np.tanh,
    "sigmoid": special.expit,
    "silu": lambda a: a * special.expit(a),
    "gelu": lambda a: a * special.ndtr(a),
    "identity": lambda a: a,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    a = np.linspace(-30, 30, 601)
    tolerance = 5e-4 if name == "gelu" else 1e-12  # GELU's tanh form is an approximation
    np.testing.assert_allclose(ACTIVATIONS[name].value(a, np), EXPECTED[name](a), atol=tolerance)


def test_forward_is_the_textbook_network_for_each_draw(rng):
    layers = [rng.normal(size=(3, *shape)) for shape in [(5, 3), (4, 6), (2, 5)]]
    X = rng.normal(size=(7, 2))
    for draw, outputs in enumerate(forward(layers, X.T, "tanh", np)):
        first, second, last = (layer[draw] for layer in layers)
        hidden = np.tanh(np.tanh(X @ first[:, :2].T + first[:, 2]) @ second[:, :5].T + second[:, 5])
        np.testing.assert_allclose(outputs.T, hidden @ last[:, :4].T + last[:, 4])


def test_noise_has_a_floor_and_grows_only_linearly():
    scales = noise_scale(np.array([-1000.0, 1000.0]), 2.0, 0.1, np)
    np.testing.assert_allclose(scales, [0.1, 2000], rtol=1e-6)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_slopes(name):
    a = np.linspace(-8, 8, 100)
    above, below = (ACTIVATIONS[name].value(a + step, np) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(ACTIVATIONS[name].derivative(a), (above - below) / 2e-6, atol=1e-8)
