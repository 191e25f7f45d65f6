import numpy as np
import pytest
from scipy import special, stats

from credibly.model.families import FAMILIES
from credibly.model.families.classes import class_family
from credibly.model.priors import ARD, HalfNormal, Hierarchical, Horseshoe, Normal
from credibly.network.model.density import (
    Output,
    RowArrays,
    Structure,
    hyperparameters_of,
    log_likelihood,
    log_prior,
    parameters,
)
from credibly.network.model.priors import prior_constants, prior_positions

NAMES = ["a", "b"]


def constants_of(prior, structure, bias=True, output=None):
    used = np.ones(2, dtype=bool)
    return prior_constants(
        prior,
        structure,
        output or Output(),
        names=NAMES,
        sources=NAMES,
        used=used,
        bias=bias,
        rows=9,
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_a_penalty_prior_gives_cross_entropy_plus_weight_decay(classes, rng):
    structure = Structure((2, 4, 1 if classes == 2 else 3), "relu", class_family("abc"[:classes]))
    constants = constants_of(Normal.from_penalty(0.3), structure, bias=False)
    X, y = rng.normal(size=(9, 2)), rng.integers(classes, size=9)
    position = np.zeros(structure.dimension)
    for layer in (slice(0, 12), slice(12, structure.weight_count)):
        position[layer] = rng.normal(size=layer.stop - layer.start)
    position[: structure.weight_count] *= np.concatenate([s.ravel() > 0 for s in constants.scales])
    values = parameters(structure, constants, position, np)

    first, last = (layer[:, :-1] for layer in values.layers)
    logits = np.maximum(X @ first.T, 0) @ last.T
    logits = np.column_stack([np.zeros(9), logits]) if classes == 2 else logits
    loss = -special.log_softmax(logits, axis=1)[np.arange(9), y].sum()
    loss += 0.3 * (np.sum(first**2) + np.sum(last**2))

    rows = RowArrays(X.T, y, np.ones(9), np.zeros(9))
    found = log_likelihood(structure, constants.output, values, rows, np)
    assert found + log_prior(structure, constants, position, np) == pytest.approx(-loss)


@pytest.mark.parametrize("name", ["raw_noise", "shapes", "global_scale"])
def test_prior_draws_follow_the_prior_density(name, rng):
    structure = Structure(
        (2, 1), "silu", FAMILIES["student_t"], horseshoe=True, noise_prior=HalfNormal(3.0)
    )
    constants = constants_of(Horseshoe(), structure, output=Output(target_unit=2.0))
    index = getattr(hyperparameters_of(structure, np.arange(structure.dimension)), name)
    grid = np.linspace(-12, 12, 4801)
    axis = np.arange(structure.dimension) == index
    mass = special.softmax([log_prior(structure, constants, at * axis, np) for at in grid])
    draws = prior_positions(structure, constants, 4000, rng)[:, index]
    assert stats.kstest(draws, lambda at: np.interp(at, grid, mass.cumsum())).pvalue > 1e-3


@pytest.mark.parametrize(
    ("prior", "per_layer", "per_input"),
    [(Normal(), False, False), (Hierarchical(), True, False), (ARD(), True, True)],
)
def test_which_scales_are_learnt(prior, per_layer, per_input):
    structure = Structure((2, 3, 1), "silu", FAMILIES["gaussian"])
    constants = constants_of(prior, structure)
    at = hyperparameters_of(structure, np.arange(structure.dimension))

    def moves_weights(index):
        position = np.ones(structure.dimension)
        before = parameters(structure, constants, position, np).layers[0]
        position[index] = 2
        return (parameters(structure, constants, position, np).layers[0] != before).any()

    assert (moves_weights(at.layers[0]), moves_weights(at.inputs[0])) == (per_layer, per_input)


def test_a_normal_prior_by_name_covers_that_input_alone():
    constants = constants_of(
        Normal(scale={"b": 5.0}), Structure((2, 3, 1), "silu", FAMILIES["gaussian"])
    )
    np.testing.assert_allclose(constants.scales[0][0], [2**-0.5, 5, 1])
