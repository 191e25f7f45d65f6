from functools import partial

import jax
import numpy as np
import pytest

from credibly.model.families import FAMILIES
from credibly.model.families.classes import class_family
from credibly.model.priors import ARD, HalfCauchy, Horseshoe
from credibly.network.inference.gradient import tile_rows, untiled_rows, value_and_gradient
from credibly.network.model.density import (
    Output,
    RowArrays,
    Structure,
    log_likelihood,
    log_prior,
    parameters,
)
from credibly.network.model.priors import prior_constants

STRUCTURES = [
    Structure((2, 3, 3, 2), "silu", FAMILIES["student_t"], True, True, HalfCauchy(1.0)),
    Structure((2, 3, 1), "gelu", FAMILIES["negative_binomial"]),
    Structure((2, 3, 3), "tanh", class_family("abc")),
]


def problem_of(structure, rng, size=300):
    constants = prior_constants(
        Horseshoe() if structure.horseshoe else ARD(),
        structure,
        Output(1.0, 0.01, 0.1, 0.5, -1.0, 1.0),
        names="ab",
        sources="ab",
        used=np.ones(2, dtype=bool),
        bias=True,
        rows=1,
    )
    x, (weight, offset) = rng.normal(size=(2, size)), rng.random((2, size))
    return constants, RowArrays(x, rng.integers(3, size=size) * 1.0, weight, offset)


@pytest.mark.parametrize("structure", STRUCTURES, ids=lambda s: repr(s.family))
def test_the_tiled_gradient_matches_finite_differences_in_numpy(structure, rng):
    constants, rows = problem_of(structure, rng)

    def density(position):
        values = parameters(structure, constants, position, np)
        likelihood = log_likelihood(structure, constants.output, values, rows, np)
        return likelihood + log_prior(structure, constants, position, np)

    position = 0.7 * rng.normal(size=structure.dimension)
    steps = 1e-6 * np.eye(len(position))
    expected = [(density(position + step) - density(position - step)) / 2e-6 for step in steps]
    compiled = jax.jit(partial(value_and_gradient, structure))
    value, gradient = compiled(constants, tile_rows(rows), position)
    assert value == pytest.approx(density(position), rel=1e-5)
    np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("cut", [tile_rows, untiled_rows])
def test_minibatches_average_to_the_whole_gradient(cut, rng):
    structure = STRUCTURES[2]
    constants, rows = problem_of(structure, rng, size=1100)
    gradient = jax.jit(partial(value_and_gradient, structure, constants))
    position, batches = rng.normal(size=structure.dimension), cut(rows, 512)
    parts = [gradient(batches, position, first)[1] for first in range(batches.count)]
    whole = gradient(cut(rows), position)[1]
    np.testing.assert_allclose(np.mean(parts, axis=0), whole, rtol=1e-3, atol=1e-3)
    assert np.abs(parts[0] - whole).max() > 1
