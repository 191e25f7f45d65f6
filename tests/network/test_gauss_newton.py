"""The NumPy derivatives behind `map` and `laplace`, against finite differences."""

import numpy as np
import pytest
from scipy.special import softmax

from credibly.model.families import FAMILIES
from credibly.model.families.classes import class_family
from credibly.model.priors import ARD
from credibly.network.inference import gauss_newton
from credibly.network.inference.backprop import likelihood_and_gradient
from credibly.network.inference.problem import LogPosterior
from credibly.network.inference.scales import weight_scales
from credibly.network.model.density import (
    Output,
    RowArrays,
    Structure,
    log_likelihood,
    matrices,
    parameters,
)
from credibly.network.model.function import forward
from credibly.network.model.priors import prior_constants


def problem_at(structure, size, rng):
    """A problem, its parameters at a random position, and the weights' prior sds."""
    output, used = Output(1.0, 0.01, 0.1, 0.5, -1.0, 1.0), np.ones(2, dtype=bool)
    constants = prior_constants(
        ARD(), structure, output, names="ab", sources="ab", used=used, bias=True, rows=1
    )
    y = rng.integers(max(2, structure.widths[-1]), size=size) * 1.0
    rows = RowArrays(rng.normal(size=(2, size)), y, *rng.random((2, size)))
    problem, position = (
        LogPosterior(structure, constants, rows),
        rng.normal(size=structure.dimension),
    )
    return problem, parameters(structure, constants, position, np), weight_scales(problem, position)


def by_weights(function, structure, values):
    weights = np.concatenate([layer.ravel() for layer in values.layers])
    ends = [
        [function(matrices(structure, weights + sign * step)) for sign in (1, -1)]
        for step in 1e-6 * np.eye(len(weights))
    ]
    return np.array([above - below for above, below in ends]) / 2e-6


@pytest.mark.parametrize(
    "structure",
    [
        Structure((2, 3, 3, 2), "silu", FAMILIES["student_t"], True),
        Structure((2, 3, 1), "sigmoid", FAMILIES["gaussian"]),
        Structure((2, 3, 1), "gelu", FAMILIES["negative_binomial"]),
        Structure((2, 3, 1), "tanh", FAMILIES["poisson"]),
        Structure((2, 3, 1), "relu", class_family("ab")),
        Structure((2, 3, 3), "tanh", class_family("abc")),
    ],
    ids=lambda structure: repr(structure.family),
)
def test_the_gradient(structure, rng):
    problem, values, _ = problem_at(structure, 2100, rng)

    def likelihood(layers):
        moved = values._replace(layers=layers)
        return log_likelihood(structure, problem.constants.output, moved, problem.rows, np)

    value, gradient = likelihood_and_gradient(problem, values)
    assert value == pytest.approx(likelihood(values.layers))
    np.testing.assert_allclose(gradient, by_weights(likelihood, structure, values), 1e-5, 1e-4)


@pytest.mark.parametrize(("size", "side"), [(50, 1000), (3, 1000), (1, 1)])
def test_the_hessian_is_gauss_newton(size, side, rng, monkeypatch):
    """Through the weights, through the rows, and as Kronecker blocks: exact for a single row."""
    monkeypatch.setattr(gauss_newton, "FULL_SIDE", side)
    structure = Structure((2, 4, 3), "tanh", class_family("abc"))
    problem, values, scales = problem_at(structure, size, rng)

    def logits(layers):
        return forward(layers, problem.rows.x, "tanh", np)

    jacobian = scales[:, None, None] * by_weights(logits, structure, values)
    p = softmax(logits(values.layers), axis=0)
    information = problem.rows.weight * (np.eye(3)[..., None] * p - p[:, None] * p)
    precision = np.eye(27) + np.einsum("iar,abr,jbr->ij", jacobian, information, jacobian)
    found = gauss_newton.hessian_at(problem, values, scales)
    assert found.full == (side > 1)
    if not found.full:
        precision[:12, 12:] = precision[12:, :12] = 0
    root = np.array([found.inverse_root(unit) for unit in np.eye(27)])
    np.testing.assert_allclose(root @ root, np.linalg.inv(precision), atol=1e-7)
    np.testing.assert_allclose(found.determined(), 1 - np.diag(root @ root), atol=1e-7)
    assert found.log_determinant() == pytest.approx(np.linalg.slogdet(precision)[1])
